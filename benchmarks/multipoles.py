"""What multipoles in 3 x 20 bins add to a likelihood's step, beside the shipped f(R) step in the same run.

python benchmarks/multipoles.py
"""

import numpy as np
from timing import ROOT, cobaya_times, step_times

from mgemu_cobaya import Analysis, SampleLikelihood
from mgemu_cobaya.inference.measurement import Measurement, Probe
from mgemu_cobaya.inference.mock import blank_probe
from mgemu_cobaya.probes import MULTIPOLE_KINDS

POINT = {"omegam": 0.31, "h": 0.67, "S8": 0.83, "log10_fR0": -5.0}
POINT |= {"log10_Mmin": 12.9, "sigma_logM": 0.3, "log10_M1": 13.9, "kappa": 0.7, "alpha": 1.1}
VELOCITIES = {"central_velocity": 0.2, "satellite_velocity": 0.9}
DENSITY = Probe("number_density", [5e-4])


def times(probes, terms=None, reference_omegam=None):
    size = sum(probe.values.size for probe in probes) + 1
    data = Measurement(0.5, (DENSITY, *probes), np.eye(size), reference_omegam)
    analysis = Analysis(SampleLikelihood(data, gravity="fR", model_error=False))
    return np.array(step_times(analysis.log_likelihood, POINT | (terms or {}), repeats=100))


def multipoles(rp_cut=None):
    return [blank_probe(kind, (3, 30, 20), rp_cut=rp_cut) for kind in MULTIPOLE_KINDS]


CASES = {
    "the Cobaya step of yaml/fR.yaml": lambda: np.array(cobaya_times(ROOT / "yaml" / "fR.yaml", 100)),
    "n_g alone": lambda: times([]),
    "added by multipoles": lambda: times(multipoles()),
    "the same, with a reference cosmology": lambda: times(multipoles(), None, 0.3),
    "the same, with new velocity terms each time": lambda: times(multipoles(), VELOCITIES, 0.3),
    "with a reference cosmology and a cut in r_p": lambda: times(multipoles(1.0), None, 0.3),
    "added by w_p in 20 bins with pi_max = 20": lambda: times([blank_probe("wp", pi_max=20.0)], None, 0.3),
}

if __name__ == "__main__":
    # The best of several rounds, since other work on the machine slows the cases unequally.
    best = np.min([[case() for case in CASES.values()] for _ in range(4)], axis=0)
    best[2:] -= best[1]
    print(f"{'milliseconds':<48}new cosmology   new HOD")
    for label, (slow, fast) in zip(CASES, best, strict=True):
        print(f"{label:<48}{slow:13.3f}{fast:10.3f}")
