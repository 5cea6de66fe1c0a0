"""Hankel transforms of functions tabulated on a fixed grid, as matrices that are built once."""

import math
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.fft import fht
from scipy.interpolate import BSpline, make_interp_spline

from mgemu_cobaya.numerics.arrays import Array, within
from mgemu_cobaya.numerics.grids import K_GRID, LN_K_STEP, Grid

SMALLEST_RADIUS, LARGEST_RADIUS = 0.01, 300.0  # Mpc/h

# FFTLog wraps around, so its grid reaches far past every table. It is its own reciprocal.
FINE_STEP = LN_K_STEP / 8
FINE = FINE_STEP * np.arange(-2187, 2188)

# Spectra fall only as k^-2, so they must be faded out before the grid ends. This blurs 0.001 Mpc/h.
_FADE_K = 1800.0
# Room for the line of sight of w_p, and for rescaling to a reference cosmology.
TABULATED_RADII = (SMALLEST_RADIUS / 2, 1000.0)


def checked_radii(name: str, radii: ArrayLike) -> Array:
    """Radii as users give them, refused beyond what the wavenumber grid resolves."""
    return within(name, radii, SMALLEST_RADIUS, LARGEST_RADIUS)


def spherical_transform(functions: Array, ell: int = 0) -> Array:
    """The integral of 4 pi x^2 f(x) j_ell(x y) dx, with ln x and ln y on `FINE`, the last axis."""
    weight = np.exp(1.5 * FINE)
    return (2 * math.pi) ** 1.5 * fht(functions * weight, FINE_STEP, ell + 0.5) / weight


def smoothed(functions: Array, sharpness: float) -> Array:
    """Functions on `FINE`, without their frequencies in ln x above `sharpness`, which a grid would alias."""
    weight, frequency = np.exp(1.5 * FINE), 2 * math.pi * np.fft.rfftfreq(FINE.size, FINE_STEP)
    kept = np.exp(-((frequency / sharpness) ** 8))
    return np.fft.irfft(np.fft.rfft(functions * weight) * kept, FINE.size) / weight


def cardinal_functions(grid: Grid) -> Array:
    """Shape (nodes, FINE): the cardinal splines, constant below the first node and 0 above the last."""
    functions = np.zeros((grid.size, FINE.size))
    reached = grid.nodes[-1] >= FINE
    functions[:, reached] = grid.matrix(np.maximum(FINE[reached], grid.nodes[0])).T
    return functions


def spline_of(transforms: Array, lowest: float, highest: float, stride: int = 2) -> BSpline:
    """A spline in ln y, with one column for each row of `transforms`, valid from `lowest` to `highest`."""
    start, stop = np.searchsorted(FINE, np.log([lowest, highest]))
    kept = slice(start - 4 * stride, stop + 4 * stride, stride)
    return make_interp_spline(FINE[kept], transforms[:, kept].T, k=5)


def _faded_spectra() -> Array:
    return cardinal_functions(K_GRID) * np.exp(-((np.exp(FINE) / _FADE_K) ** 4))


@cache
def correlation_spline(ell: int = 0) -> BSpline:
    """At ln r, the row that takes a multipole of a spectrum on `K` to that multipole of xi(r)."""
    transforms = spherical_transform(_faded_spectra(), ell) * ((-1) ** (ell // 2) / (2 * math.pi) ** 3)
    return spline_of(transforms, *TABULATED_RADII)


@cache
def excess_surface_spline() -> BSpline:
    """At ln r_p, the row that takes a spectrum on `K` to the integral of k P J_2(k r_p) dk / (2 pi)."""
    weight = np.exp(FINE)
    transforms = fht(_faded_spectra() * weight, FINE_STEP, 2) / (2 * math.pi * weight)
    return spline_of(transforms, *TABULATED_RADII)
