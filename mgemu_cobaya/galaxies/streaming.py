"""The redshift-space spectrum of pairs of haloes: the streaming model, in Fourier space.

    P(k, mu | 1, 2) = integral of d^3r exp(i k.r) [1 + xi(r)] <exp(i k_z v_z)>

The average is the characteristic function of a normal-inverse-Gaussian distribution that has the emulated
four cumulants. Only it depends on the cosmology: the rest is fixed matrices. Single precision is three times
faster here, and its rounding is under 1e-4 of the result.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import eval_legendre

from mgemu_cobaya.galaxies.redshift_grid import (
    KZ_UNIT,
    LARGEST_KZ,
    STREAMED,
    STREAMED_ROWS,
    directions,
    half_legendre,
)
from mgemu_cobaya.halos.clustering import CLOSE, R_GRID
from mgemu_cobaya.halos.pairs import PAIRS
from mgemu_cobaya.halos.tables import HaloTables
from mgemu_cobaya.halos.velocities import HEAVIER, LIGHTER, VELOCITY_GRID
from mgemu_cobaya.numerics.arrays import Array
from mgemu_cobaya.numerics.grids import K_GRID, LOG10_MASS, Grid, K
from mgemu_cobaya.numerics.hankel import cardinal_functions, smoothed, spherical_transform, spline_of

_RADII = slice(14, None)  # of `R_GRID`: the span of `VELOCITY_GRID`, which is too coarse for xi_hh
_GRID = Grid(R_GRID.nodes[_RADII])
_ANGLES = 3  # between the separation and the line of sight; twice as many Legendre orders are kept
_KZ_NODES = 11
_LAST_RADIUS = 120.0  # Mpc/h: pairs are faded out here, well beyond where linear theory takes over
_SHARPNESS = 16.0  # radians per unit of ln r: every second wavenumber of `K` would alias finer detail
_LEAST_KURTOSIS = 0.1


class _Matrices(NamedTuple):
    """The steps of `pair_spectra`. The Legendre orders are the even ones and then the odd.

    Attributes
    ----------
    to_radii
        Shape (`VELOCITY_GRID`, r).
    to_line_of_sight, kz
        Shapes (4 x angle, 8), for the cumulants, and (node, 1), at which their distribution is transformed.
    to_orders, to_fourier, to_directions
        Shapes (2, order / 2, angle), (order, r, k) and (k, direction, order x node).
    """

    to_radii: Array
    to_line_of_sight: Array
    kz: Array
    to_orders: Array
    to_fourier: Array
    to_directions: Array


@cache
def _matrices() -> _Matrices:
    mu, weights = half_legendre(_ANGLES)
    t, zero = 1 - mu**2, 0 * mu
    to_line_of_sight = [
        [mu, *[zero] * 7],
        [zero, mu**2, t, *[zero] * 5],
        [*[zero] * 3, mu**3, 3 * mu * t, *[zero] * 3],
        [*[zero] * 5, mu**4, 6 * mu**2 * t, t**2],
    ]
    # The average has a real part that is even in k_z and in mu, and an odd imaginary one.
    step = math.asinh(LARGEST_KZ / KZ_UNIT) / (_KZ_NODES - 0.5)
    mirrored = Grid(step * (np.arange(-_KZ_NODES, _KZ_NODES) + 0.5))
    kz = directions(STREAMED_ROWS)[0]
    spline = mirrored.matrix(np.arcsinh(kz / KZ_UNIT))
    radial = cardinal_functions(_GRID) * np.exp(-((np.exp(_GRID.nodes)[:, None] / _LAST_RADIUS) ** 8))
    radial = smoothed(radial, _SHARPNESS)
    to_fourier, to_directions = [], []
    for ell in (*range(0, 2 * _ANGLES, 2), *range(1, 2 * _ANGLES, 2)):
        transform = spline_of(spherical_transform(radial, ell), K[0], K[-1])(K_GRID.nodes[STREAMED])
        to_fourier.append(transform.T)
        along = spline[..., _KZ_NODES:] + (-1) ** ell * spline[..., _KZ_NODES - 1 :: -1]
        sign = (-1) ** ((ell + 1) // 2)  # of i^ell, with the i of the imaginary part
        to_directions.append(
            sign * (2 * ell + 1) * eval_legendre(ell, kz / K[STREAMED, None])[..., None] * along
        )
    to_orders = [[weights * eval_legendre(ell, mu) for ell in range(odd, 2 * _ANGLES, 2)] for odd in (0, 1)]
    arrays = (
        VELOCITY_GRID.matrix(_GRID.nodes).T,
        np.transpose(to_line_of_sight, (0, 2, 1)).reshape(-1, 8),
        KZ_UNIT * np.sinh(mirrored.nodes[_KZ_NODES:, None]),
        to_orders,
        to_fourier,
        np.stack(to_directions, axis=2).reshape(*kz.shape, -1),
    )
    return _Matrices._make(np.ascontiguousarray(array, np.float32) for array in arrays)


def shape_parameters(cumulants: Array) -> tuple[Array, Array, Array, Array]:
    """Of the normal-inverse-Gaussian that has these four cumulants: its centre, zeta, rho and a scale a.

    ln <exp(i k v)> = i k centre + zeta (1 - sqrt[1 + (k a)^2 - 2 i k a rho / sqrt(1 - rho^2)]).
    It needs a kurtosis above 5/3 of the squared skewness, and a smaller one is raised.
    """
    mean, variance, third, fourth = cumulants
    sigma = np.sqrt(variance)
    skewness = third / (variance * sigma)
    squared = skewness * skewness
    spare = fourth / (variance * variance) - 1.75 * squared
    spare = 0.5 * (spare + np.sqrt(spare * spare + _LEAST_KURTOSIS**2))
    zeta = 3.0 / (spare + (1.75 - 4 / 3) * squared)
    rho = skewness * np.sqrt(zeta) / 3.0
    return mean - sigma * rho * np.sqrt(zeta), zeta, rho, sigma * np.sqrt((1.0 - rho * rho) / zeta)


def _characteristic(cumulants: Array, kz: Array, pairs: Array) -> Array:
    """Shape (2, angle, k_z, point): the real and the imaginary part of <exp(i k_z v_z)>, times `pairs`."""
    centre, zeta, rho, scale = (array[:, None] for array in shape_parameters(cumulants))
    # Under the root are 2 (x - i y), and the root is real - i y / real.
    x = (0.5 * scale * scale) * (kz * kz)
    x += 0.5
    y = (scale * rho / np.sqrt(1.0 - rho * rho)) * kz
    real = x * x
    real += y * y
    np.sqrt(real, out=real)
    real += x
    np.sqrt(real, out=real)
    y /= real
    y *= zeta
    y += centre * kz
    np.subtract(1.0, real, out=real)
    real *= zeta
    np.exp(np.maximum(real, -30.0, out=real), out=real)  # Exponentials that underflow are slow.
    real *= pairs
    both: NDArray = np.empty((2, *real.shape), np.float32)
    np.cos(y, out=both[0])
    np.sin(y, out=both[1])
    both *= real
    return both


def mass_factors(halos: HaloTables) -> Array:
    """`HaloClustering.mass_factors` at the velocities' masses."""
    nodes = halos.velocities.log10_mass
    return np.array([np.interp(nodes, LOG10_MASS, row) for row in halos.clustering.mass_factors])


def _real_space(halos: HaloTables, assembly_bias: float, exclusion_amplitude: float) -> Array:
    """Shape (r, pair): xi_hh."""
    clustering, factors = halos.clustering, assembly_bias * mass_factors(halos)
    products = (factors[:, None, LIGHTER] * factors[:, HEAVIER]).reshape(-1, LIGHTER.size)
    xi = clustering.xi_far.reshape(len(products), -1)[:, _RADII].T.dot(products)
    nodes = PAIRS.grid.matrix(halos.velocities.log10_mass)
    tabulated = assembly_bias * clustering.mass_factors.dot(PAIRS.from_masses)
    close = clustering.close_pairs(tabulated, exclusion_amplitude)[_RADII.start - CLOSE.start :]
    xi[: len(close)] += close.dot(PAIRS.weights(nodes[LIGHTER], nodes[HEAVIER]).T)
    return xi


def pair_spectra(halos: HaloTables, assembly_bias: float, exclusion_amplitude: float) -> Array:
    """Shape (`K[STREAMED]`, direction, pair), for the pairs of `halos.velocities`."""
    to_radii, to_line_of_sight, kz, to_orders, to_fourier, to_directions = _matrices()
    xi = _real_space(halos, assembly_bias, exclusion_amplitude).T
    cumulants: NDArray = halos.velocities.cumulants.astype(np.float32)
    cumulants[1:3] = np.log(cumulants[1:3])  # A spline of the variances themselves could pass under 0.
    cumulants = cumulants @ to_radii
    cumulants[1:3] = np.exp(cumulants[1:3])
    if assembly_bias != 1:  # Infall follows the bias on linear scales, and the haloes' own masses on small.
        cumulants[0] *= 1 + (assembly_bias - 1) / (1 + np.maximum(xi, 0.0))
    along = to_line_of_sight.dot(cumulants.reshape(8, -1)).reshape(4, _ANGLES, -1)
    pairs: NDArray = (1.0 + xi).astype(np.float32, order="C")
    waves = _characteristic(along, kz, pairs.ravel())
    orders = (to_orders @ waves.reshape(2, _ANGLES, -1)).reshape(2 * _ANGLES, _KZ_NODES, *xi.shape)
    # Unclustered pairs add to k = 0 alone. They move as those at the last radius do.
    orders[0] -= orders[0, ..., -1:] / pairs[:, -1:]
    transformed = orders.reshape(2 * _ANGLES, -1, _GRID.size) @ to_fourier
    transformed = transformed.reshape(-1, LIGHTER.size, len(to_directions)).transpose(2, 0, 1).copy()
    return to_directions @ transformed
