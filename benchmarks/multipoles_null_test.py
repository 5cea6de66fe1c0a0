"""null_test.py with multipoles: whether they find modified gravity where there is none, and where there is.

Each mock has n_g and the three multipoles under their default cuts. Our runs' mocks also come with w_p and
lensing. The velocity terms are marginalised, or with --sample are sampled as `mgemu init` would have them.
--from-1 fits the multipoles from 1 Mpc/h.

Usage: OMP_NUM_THREADS=1 python benchmarks/multipoles_null_test.py [--chain] [--sample] [--from-1] [WORD...]
"""

import os
import sys
from pathlib import Path

import h5py
import numpy as np
from null_test import VARIANTS, report, with_values

from mgemu_cobaya import Zheng07
from mgemu_cobaya.inference.measurement import Measurement, Probe
from mgemu_cobaya.inference.mock import make_mock
from mgemu_cobaya.inference.survey import Survey
from mgemu_cobaya.inference.unknowns import GALAXY_PRIORS
from mgemu_cobaya.probes import MULTIPOLE_KINDS
from mgemu_cobaya.probes.multipoles import Multipole
from mgemu_cobaya.training.own_runs import own_runs

PI_MAX = 80.0  # that of the large boxes
if "--from-1" in sys.argv:
    Multipole.default_cut = (1.0, 30.0)
ALONE = dict.fromkeys(MULTIPOLE_KINDS, Multipole.default_cut)
JOINT = ALONE | {"wp": (0.4, 30.0), "delta_sigma": (0.7, 30.0)}
MOTIONS = {
    "slow": {"satellite_velocity": 0.7},
    "fast": {"satellite_velocity": 1.3, "central_velocity": 0.3},
    "redshift errors": {"redshift_error": 80.0},
}
SAMPLES = (("lowz", 0.25), ("lrg", 0.5))


def runs_of(start, z):
    return [run for run in own_runs() if run.name.startswith(start) and run.z == z and run.galaxies]


def mean_probes(runs, sample, scales):
    mocks = [run.galaxies[sample] for run in runs]
    probes = [Probe("number_density", [np.mean([mock.number_density for mock in mocks])])]
    for kind, cut in scales.items():
        tables = [mock.multipoles if kind in MULTIPOLE_KINDS else getattr(mock, kind) for mock in mocks]
        edges, values = tables[0].edges, np.mean([table.values for table in tables], axis=0)
        values = values[MULTIPOLE_KINDS.index(kind)] if kind in MULTIPOLE_KINDS else values
        kept = (edges[:-1] >= cut[0]) & (edges[1:] <= cut[1]) & np.isfinite(values)
        options = {"pi_max": PI_MAX} if kind == "wp" else {}
        probes.append(Probe(kind, values[kept], edges[:-1][kept], edges[1:][kept], **options))
    return probes


def mean_values(*arguments):
    return np.concatenate([probe.values for probe in mean_probes(*arguments)])


def own_mock(start, sample, z, scales, terms=None):
    """GR runs have the errors of their whole volume. The others are the mean of the fiducial GR boxes plus
    the difference from their own twins, with the errors of 1 (Gpc/h)^3."""
    runs = runs_of(start, z)
    cosmology, values, volume = runs[0].cosmology, mean_values(runs, sample, scales), len(runs) * 0.512**3
    if cosmology.gravity != "GR":
        boxes = runs_of("fid_GR_512", z)
        twins = [box for box in boxes if box.phases in {run.phases for run in runs}]
        values, volume = values + mean_values(boxes, sample, scales) - mean_values(twins, sample, scales), 1.0
    point, probes = (
        cosmology.parameters | dict(runs[0].galaxies[sample].hod),
        mean_probes(runs, sample, scales),
    )
    plain, varied = (
        make_mock(cosmology.gravity, point | more, z, probes, Survey(volume)) for more in ({}, terms or {})
    )
    return with_values(varied, values + varied.values - plain.values)


def glam(terms=None):
    """The mean of 100 boxes with a tenth of one box's covariance, and n_g to 2%."""
    with h5py.File(Path(os.environ["MGEMU_DATA"]) / "glam_gr" / "xiSgcs_GR_LOWZ_z0.25.hdf5") as file:
        boxes = np.array([[box[f"xiS{ell}_gg"][1:14] for ell in (0, 2, 4)] for box in file.values()])
    edges = np.linspace(0.9, 120.9, 60)[1:15]
    probes = [Probe("number_density", [1.71e-4])]
    probes += [
        Probe(kind, xi, edges[:-1], edges[1:])
        for kind, xi in zip(MULTIPOLE_KINDS, boxes.mean(axis=0), strict=True)
    ]
    covariance = np.pad(np.cov(boxes.reshape(len(boxes), -1).T) / 10, (1, 0))
    covariance[0, 0] = (0.02 * 1.71e-4) ** 2
    truth = {"omegam": 0.3089, "h": 0.6774, "S8": 0.8279}
    data = Measurement(0.25, probes, covariance, None, dict.fromkeys(MULTIPOLE_KINDS, 100), truth)
    point = truth | vars(Zheng07(13.55, 0.6915, 14.35, 0.51, 0.9168)) | {"satellite_velocity": 0.5}
    plain, varied = (make_mock("GR", point | more, 0.25, probes) for more in ({}, terms or {}))
    return with_values(data, data.values + varied.values - plain.values)


def mocks():
    both = ("fR", "nDGP")
    for label, terms in {"as it is": None, **VARIANTS}.items() if "MGEMU_DATA" in os.environ else ():
        yield f"GLAM, {label}", lambda terms=terms: glam(terms), both
    for probes, scales in (("alone", ALONE), ("joint", JOINT)):
        for sample, z in SAMPLES:
            for label, terms in {"as it is": None, **VARIANTS, **MOTIONS}.items():
                made = ("fid_GR_512", sample, z, scales, terms)
                yield f"8 GR, {sample}, {probes}, {label}", lambda made=made: own_mock(*made), both
            for start, gravity in (("fid_F5_512", "fR"), ("fid_N1_512", "nDGP")):
                made = (start, sample, z, scales)
                yield f"{start}, {sample}, {probes}", lambda made=made: own_mock(*made), (gravity,)
        for start in ("c1_GR", "c2_GR", "c3_GR", "c4_GR", "c5_GR"):
            made = (start, "lrg", 0.5, scales)
            yield f"{start}, lrg, {probes}", lambda made=made: own_mock(*made), both


if __name__ == "__main__":
    sampled = ("central_velocity", "satellite_velocity") if "--sample" in sys.argv else ()
    report(mocks(), {name: GALAXY_PRIORS[name][:2] for name in sampled})
