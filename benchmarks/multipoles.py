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
    return np.array(step_times(analysis.log_likelihood, POINT | (terms or {}), repeats=300))


def multipoles(rp_cut=None):
    return [blank_probe(kind, (3, 30, 20), rp_cut=rp_cut) for kind in MULTIPOLE_KINDS]


if __name__ == "__main__":
    print(f"{'milliseconds':<48}new cosmology   new HOD")
    without = times([])
    for label, (slow, fast) in (
        ("the Cobaya step of yaml/fR.yaml", cobaya_times(ROOT / "yaml" / "fR.yaml", 300)),
        ("added by multipoles", times(multipoles()) - without),
        ("the same, with a reference cosmology", times(multipoles(), reference_omegam=0.3) - without),
        ("the same, with new velocity terms each time", times(multipoles(), VELOCITIES, 0.3) - without),
        (
            "with a reference cosmology and a cut in r_p",
            times(multipoles(1.0), reference_omegam=0.3) - without,
        ),
        (
            "added by w_p in 20 bins with pi_max = 20",
            times([blank_probe("wp", pi_max=20.0)], None, 0.3) - without,
        ),
    ):
        print(f"{label:<48}{slow:13.3f}{fast:10.3f}")
