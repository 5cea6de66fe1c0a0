"""Fourier transforms of every halo's profile at every wavenumber, in one matrix product.

A profile's transform depends on k R200c alone, and one step in mass moves R200c by one step in k.
So each mass reads the same table, one column further along.
"""

import math
from functools import cache, lru_cache

import numpy as np

from mgemu_cobaya.cosmology import FIDUCIAL
from mgemu_cobaya.galaxies.layout import FIRST_K, Sampling
from mgemu_cobaya.halos.profiles import RadialBasis
from mgemu_cobaya.numerics.arrays import Array, read_only
from mgemu_cobaya.numerics.grids import K_GRID, LN_K_STEP, LOG10_MASS, Grid

RADII_TODAY = read_only(FIDUCIAL.halo_radius(LOG10_MASS, z=0.0))  # the same in every cosmology

_SHARPNESS = 1.2 * math.pi / LN_K_STEP  # just above the Nyquist frequency
# In steps. They allow for R200c up to omegam^(-1/3) times today's, and for any `satellite_extent`.
_LOWEST_SHIFT, _SHIFTS = -10, 44
_PHASES = Grid(np.linspace(0, 1, 6))


@cache
def _phase_tables(basis: RadialBasis, stride: int) -> Array:
    """Shape (phase, basis.x, column): the basis's transforms, for shifts of a fraction of a stride."""
    columns = np.arange((LOG10_MASS.size + K_GRID.size - FIRST_K + _SHIFTS) // stride)
    ln_kr = (
        math.log(RADII_TODAY[0])
        + K_GRID.nodes[FIRST_K]
        + LN_K_STEP * (_LOWEST_SHIFT + stride * (columns + _PHASES.nodes[:, None]))
    )
    return read_only(basis.fourier_spline(_SHARPNESS / stride)(ln_kr).transpose(0, 2, 1).copy())


@lru_cache(maxsize=8)
def _table(basis: RadialBasis, sampling: Sampling, stretch: float) -> Array:
    tables = _phase_tables(basis, sampling.stride)
    shift = math.log(stretch) / LN_K_STEP - _LOWEST_SHIFT + sampling.rows.start
    start, phase = divmod(shift / sampling.stride, 1)
    shifted = _PHASES.matrix(phase).dot(tables.reshape(_PHASES.size, -1)).reshape(tables.shape[1:])
    return read_only(shifted[:, int(start) : int(start) + sampling.nodes.size + sampling.k.size].copy())


def windows(basis: RadialBasis, profiles: Array, sampling: Sampling, stretch: float) -> Array:
    """Shape (sampling.nodes, sampling.k), for `profiles` of shape (sampling.nodes, basis.x).

    `stretch` is the profiles' unit of length over `RADII_TODAY`.
    """
    product = profiles.dot(_table(basis, sampling, stretch))
    row, column = product.strides
    shifted = np.ndarray((len(profiles), sampling.k.size), buffer=product, strides=(row + column, column))
    return shifted.copy()  # It is read several times, which is faster without gaps.
