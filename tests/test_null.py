"""No false detection: the default likelihood, on N-body galaxies in GR that another group made."""

import h5py
import numpy as np
import pytest
from scipy.optimize import least_squares

from mgemu_cobaya import Analysis, Cosmology, SampleLikelihood, Zheng07
from mgemu_cobaya.cosmology import GRAVITY_PARAMETER
from mgemu_cobaya.inference.measurement import Measurement, Probe

TRUE_S8 = 0.8279
RANGES = {"omegam": (0.11, 0.54), "h": (0.6, 0.82), "S8": (0.6, 0.9), **Zheng07.plausible}


@pytest.fixture(scope="module")
def glam(public_data):
    """The mean xi_gg of 100 boxes over 0.1-50 Mpc/h with a tenth of one box's covariance, and n_g to 2%."""
    with h5py.File(public_data / "glam_gr" / "xiRgcs_GR_LOWZ_z0.25.hdf5") as file:
        boxes = np.array([box["xiR_gg"][:51] for box in file.values()])
    edges, covariance = np.geomspace(0.1, 120, 60), np.zeros((52, 52))
    covariance[0, 0], covariance[1:, 1:] = (0.02 * 1.71e-4) ** 2, np.cov(boxes.T) / 10
    xi = Probe("xi_gg", boxes.mean(axis=0), edges[:51], edges[1:52])
    return Measurement(0.25, (Probe("number_density", [1.71e-4]), xi), covariance)


@pytest.fixture(scope="module")
def glam_multipoles(public_data):
    """Likewise, in the bins that the default cuts keep."""
    with h5py.File(public_data / "glam_gr" / "xiSgcs_GR_LOWZ_z0.25.hdf5") as file:
        boxes = np.array([[box[f"xiS{ell}_gg"][2:14] for ell in (0, 2, 4)] for box in file.values()])
    edges, covariance = (
        np.linspace(0.9, 120.9, 60)[2:15],
        np.pad(np.cov(boxes.reshape(100, -1).T) / 10, (1, 0)),
    )
    covariance[0, 0] = (0.02 * 1.71e-4) ** 2
    probes = [Probe(f"xi_{2 * i}", xi, edges[:-1], edges[1:]) for i, xi in enumerate(boxes.mean(axis=0))]
    return Measurement(0.25, (Probe("number_density", [1.71e-4]), *probes), covariance)


def lowest_chi2(analysis, held):
    """-2 ln L at the best fit with these parameters held."""
    free = {name: ends for name, ends in RANGES.items() if name not in held}
    lowest, highest = np.transpose(list(free.values()))
    run = analysis.model_error([*free, *held])
    gaussian = run.comparisons[0].gaussian(Cosmology(**{"omegam": 0.3, "h": 0.7, "S8": 0.8} | held))

    def residuals(values):
        return gaussian.residual(analysis.predict(dict(zip(free, values, strict=True)) | held))

    start = np.clip([run.point[name] for name in free], lowest, highest)
    options = {"x_scale": highest - lowest, "ftol": 1e-4, "diff_step": 1e-4}  # a step above the rounding
    fit = least_squares(residuals, start, bounds=(lowest, highest), **options)
    return 2 * fit.cost + gaussian.penalty


@pytest.mark.parametrize(
    ("data", "gravity", "strengths"),
    [
        ("glam", "fR", [-8, -6, -5.5, -5, -4.7, -4.5]),
        ("glam", "nDGP", [3, 1, 0.5, 0, -0.3, -0.6]),
        ("glam_multipoles", "fR", [-8, -5.5, -5, -4.5]),
    ],
)
def test_gr_and_the_true_s8_are_inside_the_95_per_cent_region(request, data, gravity, strengths):
    """Release 0.1 excluded GR here, with log10_fR0 = -4.71 +- 0.09."""
    glam = request.getfixturevalue(data)
    analysis, name = Analysis(SampleLikelihood(glam, gravity=gravity)), GRAVITY_PARAMETER[gravity]
    profile = [lowest_chi2(analysis, {name: strength}) for strength in strengths]
    assert profile[0] - min(profile) < 3.84
    assert lowest_chi2(analysis, {name: strengths[0], "S8": TRUE_S8}) - profile[0] < 4
