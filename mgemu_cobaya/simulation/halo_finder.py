"""The halo finder: M200c spheres, and the friends-of-friends groups that hold them."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from mgemu_cobaya.numerics.arrays import within
from mgemu_cobaya.simulation.binding import bind_groups
from mgemu_cobaya.simulation.cells import as_rows, sort_into_cells
from mgemu_cobaya.simulation.device import DeviceArray, to_host, xp
from mgemu_cobaya.simulation.friends import group_labels, group_sizes
from mgemu_cobaya.simulation.snapshot import HaloCatalogue, Snapshot
from mgemu_cobaya.simulation.spheres import DISPERSION, RADIUS, VELOCITY, overdense_spheres

LINKING_LENGTH = 0.168  # FORGE's
MIN_MEMBERS = 20
_COLUMNS = ("masses", "positions", "velocities", "dispersions")


def check_linking_length(linking_length: float) -> None:
    within("linking_length", linking_length, 0.05, 0.4)


def _leaders(snapshot: Snapshot, linking_length: float) -> tuple[HaloCatalogue, NDArray, DeviceArray]:
    """The heaviest sphere of each group that has one, the label of that group, and each particle's."""
    check_linking_length(linking_length)
    if snapshot.velocities is None:
        raise ValueError("the halo finder needs the particles' velocities")
    box, spacing = snapshot.box, snapshot.spacing
    points = as_rows(snapshot.positions, snapshot.velocities)
    points[:3] /= spacing
    cells = sort_into_cells(points, box.size / spacing, 1.0)
    del points
    threshold = 200 / box.background.omegam_at(box.z)
    on_device, peaks = overdense_spheres(cells, threshold, box.circular_speed * spacing)
    spheres, sorted_labels = to_host(on_device).astype(float), group_labels(cells, linking_length)
    masses = 4 * np.pi / 3 * threshold * snapshot.particle_mass * spheres[RADIUS] ** 3
    overdensity = HaloCatalogue(
        box,
        masses,
        spheres[:3].T * spacing,
        spheres[VELOCITY].T,
        dispersions=spheres[DISPERSION],
        definition="overdensity",
    )
    hosts, labels = to_host(sorted_labels[peaks]), xp.empty_like(sorted_labels)
    labels[cells.order] = sorted_labels
    leading = np.sort(np.unique(hosts, return_index=True)[1])
    columns = {name: getattr(overdensity, name)[leading] for name in _COLUMNS}
    return HaloCatalogue(box, overdensity=overdensity, **columns), hosts[leading], labels


def find_spheres(snapshot: Snapshot, linking_length: float = LINKING_LENGTH) -> HaloCatalogue:
    """The haloes of both definitions, heaviest first. It is faster than `find_haloes`, and lists no members.

    Parameters
    ----------
    snapshot
        All the particles of a box.
    linking_length
        In units of the mean distance between particles.

    Returns
    -------
    HaloCatalogue
        The heaviest sphere in each friends-of-friends group. Its `overdensity` has every sphere.
    """
    return _leaders(snapshot, linking_length)[0]


def _bound_columns(snapshot: Snapshot, rows: NDArray, lengths: NDArray, bound: NDArray) -> dict[str, NDArray]:
    """What stands for a sphere's values in a group that has none."""
    assert snapshot.velocities is not None
    groups, starts = np.repeat(np.arange(len(lengths)), lengths), np.cumsum(lengths) - lengths
    is_bound = np.arange(len(rows)) - starts[groups] < bound[groups]
    velocities = snapshot.velocities[rows[is_bound]].T.astype(float)
    mean, square = (
        np.array([np.bincount(groups[is_bound], each**power, len(lengths)) for each in velocities])
        / np.maximum(bound, 1)
        for power in (1, 2)
    )
    dispersions = np.sqrt(np.maximum(square - mean**2, 0).mean(axis=0))
    return dict(
        zip(
            _COLUMNS,
            (np.zeros(len(lengths)), snapshot.positions[rows[starts]], mean.T, dispersions),
            strict=True,
        )
    )


def find_haloes(
    snapshot: Snapshot, linking_length: float = LINKING_LENGTH, progress: str | None = None
) -> tuple[Snapshot, HaloCatalogue]:
    """The snapshot ordered by group, and its groups, the largest first, with their `overdensity` haloes.

    A group is kept if it has an M200c sphere, or 20 bound members.

    Parameters
    ----------
    snapshot
        All the particles of a box.
    linking_length
        In units of the mean distance between particles.
    progress
        The label of a progress bar, or None for no bar.
    """
    with tqdm(None, progress, 2, unit="stage", leave=False, disable=progress is None) as bar:
        leaders, hosts, labels = _leaders(snapshot, linking_length)
        bar.update()
        sizes = group_sizes(labels)
        groups = np.union1d(to_host(xp.flatnonzero(sizes >= MIN_MEMBERS)), hosts)
        lengths = to_host(sizes[xp.asarray(groups)]).astype(np.intp)
        by_size = np.argsort(-lengths, kind="stable")
        ranks = xp.full(len(sizes), len(groups), np.int32)
        ranks[xp.asarray(groups[by_size])] = xp.arange(len(groups))
        lengths, rows = lengths[by_size], xp.flatnonzero(ranks[labels] < len(groups))
        rows, bound = bind_groups(snapshot, to_host(rows[xp.argsort(ranks[labels[rows]])]), lengths)
        bar.update()
    columns, led = _bound_columns(snapshot, rows, lengths, bound), to_host(ranks[xp.asarray(hosts)])
    for name, column in columns.items():
        column[led] = getattr(leaders, name)
    kept = (bound >= MIN_MEMBERS) | (columns["masses"] > 0)
    columns |= {"lengths": lengths, "bound_lengths": bound}
    grouped = rows[np.repeat(kept, lengths)]
    ordered = snapshot.take(np.concatenate([grouped, np.delete(np.arange(len(snapshot)), grouped)]))
    return ordered, replace(leaders, **{name: column[kept] for name, column in columns.items()})  # type: ignore[arg-type]
