"""The linear halo bias of Tinker et al. (2010)."""

import math

import numpy as np

from mgemu_cobaya.numerics.arrays import Array

_COLLAPSE = 1.686


def tinker10_bias(ln_sigma: Array, omegam_z: float) -> Array:
    """Their Eq. 6 and Table 2 for M200c, written in sigma = 1.686 / nu."""
    y = math.log10(200 / omegam_z)
    cutoff = math.exp(-((4 / y) ** 4))
    powers = np.exp(np.array(((0.44 * y - 0.88,), (-1.5,), (-2.4,))).dot(ln_sigma[None]))
    powers[0] = 1.0 / (1.0 + powers[0])
    low, high = 1 + 0.24 * y * cutoff, 0.019 + 0.107 * y + 0.19 * cutoff
    return np.array((-low, 0.183 * _COLLAPSE**1.5, high * _COLLAPSE**2.4)).dot(powers) + 1.0
