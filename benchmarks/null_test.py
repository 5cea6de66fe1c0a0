"""Whether the default likelihood finds modified gravity in N-body galaxies that have none, or misses it.

Each mock is analysed in f(R) and in nDGP. Its variants are multiplied by the model's
ratio for satellites with another profile. GLAM's mock is included if MGEMU_DATA holds it.

The last two columns are -2 ln of the posterior's density over its peak, in the tenth of the prior nearest GR
and in that of the truth. Under 3.84 is inside the 95% region.

Usage: OMP_NUM_THREADS=1 python benchmarks/null_test.py [--chain] [WORD...]
The words choose the mocks that have all of them in their names. With --chain each goes through `mgemu init`
and its chain. Without it, posteriors are Laplace's, with the priors of yaml/.
"""

import os
import sys
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
from posterior import default_route, laplace, shipped_priors

from mgemu_cobaya import Zheng07
from mgemu_cobaya.cosmology import GRAVITY_PARAMETER
from mgemu_cobaya.inference.measurement import Measurement, Probe
from mgemu_cobaya.inference.mock import make_mock
from mgemu_cobaya.inference.survey import Survey
from mgemu_cobaya.training.own_runs import own_runs

SCALES = {"xi_gg": (0.15, 30.0), "delta_sigma": (0.7, 30.0)}  # where the runs can be trusted
VARIANTS = {
    "twice as concentrated": {"satellite_amplitude": 2.0},
    "half as concentrated": {"satellite_amplitude": 0.5},
    "out to 1.5 R200c": {"satellite_extent": 1.5},
}


def with_values(data, values):
    return replace(
        data, probes=[replace(probe, values=values[data.slices[probe.kind]]) for probe in data.probes]
    )


def own_mock(start, sample, z, terms=None):
    """The mean of the runs whose names start so, with the analytic covariance of their whole volume."""
    runs = [run for run in own_runs() if run.name.startswith(start) and run.z == z and sample in run.galaxies]
    mocks = [run.galaxies[sample] for run in runs]
    probes = [Probe("number_density", [np.mean([mock.number_density for mock in mocks])])]
    for kind, (smallest, largest) in SCALES.items():
        edges = getattr(mocks[0], kind).edges
        values = np.mean([getattr(mock, kind).values for mock in mocks], axis=0)
        kept = (edges[:-1] >= smallest) & (edges[1:] <= largest) & np.isfinite(values)
        probes.append(Probe(kind, values[kept], edges[:-1][kept], edges[1:][kept]))
    cosmology, survey = runs[0].cosmology, Survey(volume=len(runs) * 0.512**3)
    plain, varied = (
        make_mock(cosmology.gravity, cosmology.parameters | dict(mocks[0].hod) | more, z, probes, survey)
        for more in ({}, terms or {})
    )
    return with_values(
        varied, np.concatenate([probe.values for probe in probes]) * varied.values / plain.values
    )


def glam(terms=None):
    """The mean xi_gg of 100 boxes over 0.1-50 Mpc/h with a tenth of one box's covariance, and n_g to 2%."""
    with h5py.File(Path(os.environ["MGEMU_DATA"]) / "glam_gr" / "xiRgcs_GR_LOWZ_z0.25.hdf5") as file:
        boxes = np.array([box["xiR_gg"][()] for box in file.values()])
    edges = np.geomspace(0.1, 120, 60)
    size = np.count_nonzero(edges[1:] <= 50)
    xi = Probe("xi_gg", boxes[:, :size].mean(axis=0), edges[:size], edges[1 : size + 1])
    covariance = np.zeros((size + 1,) * 2)
    covariance[0, 0], covariance[1:, 1:] = (0.02 * 1.71e-4) ** 2, np.cov(boxes[:, :size].T) / 10
    truth = {"omegam": 0.3089, "h": 0.6774, "S8": 0.8279}
    data = Measurement(
        0.25, (Probe("number_density", [1.71e-4]), xi), covariance, None, {"xi_gg": 100}, truth
    )
    point = truth | vars(Zheng07(13.55, 0.6915, 14.35, 0.51, 0.9168))
    plain, varied = (make_mock("GR", point | more, 0.25, data.probes) for more in ({}, terms or {}))
    return with_values(data, data.values * varied.values / plain.values)


def mocks():
    """Each one's name, a function that makes it, and the gravities to analyse it in."""
    both = ("fR", "nDGP")
    for label, terms in {"as it is": None, **VARIANTS}.items():
        if "MGEMU_DATA" in os.environ:
            yield f"GLAM, {label}", lambda terms=terms: glam(terms), both
        for sample, z in (("lowz", 0.25), ("lrg", 0.5)):
            yield (
                f"8 GR boxes, {sample}, {label}",
                lambda a=(sample, z, terms): own_mock("fid_GR_512", *a),
                both,
            )
    for start in ("c1_GR", "c2_GR", "c3_GR", "c4_GR", "c5_GR"):
        yield f"{start}, lrg", lambda start=start: own_mock(start, "lrg", 0.5), both
    for start, gravity in (("fid_F5_512", "fR"), ("fid_N0.3_512", "nDGP")):
        for sample, z in (("lowz", 0.25), ("lrg", 0.5)):
            yield f"{start}, {sample}", lambda a=(start, sample, z): own_mock(*a), (gravity,)


def report(mocks, more_priors=None):
    """Analyses those of `mocks` that the command line chooses."""
    words = [word for word in sys.argv[1:] if not word.startswith("--")]
    print(f"{'mock':42}{'gravity':8}{'S8':>6}{'error':>7}{'pull':>6}{'GR':>6}{'truth':>6}")
    for name, make, gravities in mocks:
        for gravity in gravities if all(word in name for word in words) else ():
            data, strength = make(), GRAVITY_PARAMETER[gravity]
            priors = shipped_priors(gravity) | {
                key: Zheng07.plausible[key] for key in ("log10_Mmin", "log10_M1")
            }
            if "--chain" in sys.argv:
                draws = default_route(data, gravity)
            else:
                draws, _ = laplace(data, gravity, priors | (more_priors or {}))
            counts, edges = np.histogram(draws[strength], 10, priors[strength])
            drops = 2 * np.log(counts.max() / np.maximum(counts, 0.5))
            in_gr = drops[0 if gravity == "fR" else -1]
            at_truth = (
                drops[np.digitize(data.truth[strength], edges[1:-1])] if strength in data.truth else in_gr
            )
            mean, error = draws["S8"].mean(), draws["S8"].std()
            pull = (mean - data.truth["S8"]) / error
            print(
                f"{name:42}{gravity:8}{mean:6.3f}{error:7.3f}{pull:6.1f}{in_gr:6.1f}{at_truth:6.1f}",
                flush=True,
            )


if __name__ == "__main__":
    report(mocks())
