"""The probes of one galaxy sample in a SACC file, as tables."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
from sacc import Sacc

from mgemu_cobaya.galaxies.lensing import Planes
from mgemu_cobaya.probes import MULTIPOLES, PROBES, Monopole
from mgemu_cobaya.readers import refuse_sacc_of_clusters
from mgemu_cobaya.readers.covariances import Block
from mgemu_cobaya.readers.facts import facts_in
from mgemu_cobaya.readers.files import opening
from mgemu_cobaya.readers.tables import Table

MAX_SACC_BYTES = 2_000_000_000
MULTIPOLE_TYPE = "galaxy_density_multipole"  # one for all the orders, which the tag `ell` tells apart

log = logging.getLogger(__name__)


def read_sacc(top: dict[str, Any]) -> tuple[dict[str, Table], list[Block]]:
    """The tables of the sample that `top` describes, and their covariance. Adds their `columns` to `top`."""
    path, tracer = top["sacc"], top.get("tracer")
    with opening(path, MAX_SACC_BYTES, "a SACC file"):
        file = Sacc.load(str(path))
    contents = f"Its types, which `data_type` chooses among, are {', '.join(sorted(file.get_data_types()))}"
    if tracer is not None and not file.has_tracer(tracer):
        raise ValueError(f"{path} has no tracer {tracer}, only {', '.join(file.tracers)}")
    tables, places, samples = {}, {}, []
    types = {kind: probe.sacc_type for kind, probe in PROBES.items()} | {MULTIPOLES: MULTIPOLE_TYPE}
    for kind, probe in (PROBES | {MULTIPOLES: Monopole}).items():
        options = top.get(kind, {})
        if "file" in options or "value" in options:
            continue
        data_type = options.get("data_type", types[kind])
        found = [
            names
            for names in {point.tracers for point in file.data if point.data_type == data_type}
            if tracer in (None, *names) and list(names) == options.get("tracers", list(names))
            if probe.lensed or len(set(names)) == 1  # Clustering with another sample is not this sample's.
        ]
        if len(found) > 1:
            raise ValueError(f"{path} holds {kind} of {sorted(found)}: choose with `tracer` or `tracers`")
        if found:
            indices, options = file.indices(data_type, found[0]), top.setdefault(kind, options)
            tables[kind], places[kind] = _table(path, file, kind, indices, options, tracer)
            samples.append(set(found[0]))
            log.info("Read %d of the %d points of %s as %s", len(tables[kind]), len(file), path, kind)
        elif kind in top:
            raise ValueError(f"{path} holds no {kind} of type {data_type} for these tracers. {contents}")
    if not tables:
        refuse_sacc_of_clusters(path)
        known = filter(None, types.values())
        raise ValueError(f"{path} holds none of {', '.join(known)}. {contents}")
    if not set.intersection(*samples):
        raise ValueError(f"the probes in {path} are of different samples: choose one with `tracer`")
    if not file.has_covariance():
        return tables, []
    return tables, [Block(whole := file.covariance.dense, places, [], whole)]


def _mean(distribution: np.ndarray) -> float:
    return Planes.of(distribution).mean


def _table(
    path: Path, file: Sacc, kind: str, indices: np.ndarray, options: dict, sample: str | None
) -> tuple[Table, np.ndarray]:
    """Sorted by ell and radius, with the points' places in the file: SACC keeps them in any order."""
    points = [file.data[i] for i in indices]
    cells = {tag: [point.tags.get(tag) for point in points] for tag in points[0].tags if tag != "window"}
    shared = {tag: values[0] for tag, values in cells.items() if len(set(map(str, values))) == 1}
    varied = [
        tag for tag in cells.keys() - shared.keys() if tag.lower().replace("_", "") in ("pimax", "rpcut")
    ]
    if varied:
        raise ValueError(f"the points of {kind} in {path} have different {varied[0]}, and a probe has one")
    cells["value"] = [point.value for point in points]
    traced = [file.get_tracer(name) for name in dict.fromkeys(points[0].tracers)]
    if all(np.size(getattr(one, "nz", ())) > 1 for one in traced):
        traced.sort(key=lambda one: _mean(np.array([one.z, one.nz])))
        if sample not in (None, traced[0].name):
            raise ValueError(f"in {path}, {sample} lies behind {traced[0].name}, and so cannot be its lens")
        distributions = [np.array([one.z, one.nz]) for one in traced]
        means = list(map(_mean, distributions))
        if len(traced) == 2 and not options.keys() & {"z_source", "source_nz"}:
            options.setdefault("lens_nz", distributions[0])
            options["source_nz"] = distributions[1]
        cells = {name: [z] * len(points) for name, z in zip(("z_l", "z_s"), means, strict=False)} | cells
    has_edges = "rmin" in cells and "bins" not in options
    bins = {"lower": "rmin", "upper": "rmax"} if has_edges else {"radius": "radius"}
    place = bins | {"ell": "ell"} if kind == MULTIPOLES else bins if PROBES[kind].binned else {}
    columns = options.setdefault("columns", {"value": "value"} | place)
    arrays = [np.array(values, dtype=object) for values in cells.values()]
    table = Table(str(path), arrays, [list(cells)], facts_in(path, file.metadata) + facts_in(path, shared))
    positions = table.positions(columns)
    keys = [table.numbers(positions[role]) for role in ("radius", "lower", "ell") if role in positions]
    order = np.lexsort(keys) if keys else np.arange(len(points))
    return table.take(order), indices[order]
