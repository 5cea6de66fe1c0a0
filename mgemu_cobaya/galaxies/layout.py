"""The grids of the halo model for one mass range, and the fixed matrices between them.

An occupation is evaluated on fine masses and projected onto coarser nodes: those of a `Sampling`, which
carry the haloes' profiles, and the pair nodes, which carry the clustering of pairs of haloes.
"""

import math
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from mgemu_cobaya.cosmology import OutsideDomainError
from mgemu_cobaya.halos.pairs import PAIRS, Pairs
from mgemu_cobaya.numerics.arrays import Array, read_only
from mgemu_cobaya.numerics.grids import K_GRID, LOG10_MASS, MASS_STEP, Grid, K

FIRST_K = 60  # Under 0.01 h/Mpc every halo is a point.
COARSE_K = K[FIRST_K::2]
PAIR_K = COARSE_K[COARSE_K < 105.0]  # Beyond these, the pairs of haloes have no structure left.

_MARGIN = 3  # nodes kept beyond a mass cut, for the splines
_QUADRATURE_STEPS = (1 / 30, 0.005, 0.001)  # dex

# A halo's edge rings in k. The coarse sampling misses that above k R200c = 15, which does not matter
# where the sum over masses has cancelled it. These are such frequencies, in radians per dex.
_RINGING_FREQUENCIES = np.array([14.0, 19.0])

FINE_TO_K = np.maximum(np.arange(K.size) - FIRST_K, 0)  # indices that take the fine wavenumbers to `K`
_TO_SKIPPED_K = Grid(K_GRID.nodes[FIRST_K::2]).matrix(K_GRID.nodes[FIRST_K + 1 :: 2]).T.copy()
_INTERLEAVE = FINE_TO_K // 2 + COARSE_K.size * (FINE_TO_K % 2)
_MIDPOINT = np.array([3, -25, 150, 150, -25, 3]) / 256  # Lagrange's weights for six even nodes


def whole_spectrum(parts: Array) -> Array:
    """On `K`. `parts` joins a spectrum on `COARSE_K` and one on `K`, which add up to it, on its last axis."""
    coarse = parts[..., : COARSE_K.size]
    interpolated = np.concatenate((coarse, coarse.dot(_TO_SKIPPED_K)), axis=-1).take(_INTERLEAVE, axis=-1)
    return interpolated + parts[..., COARSE_K.size :]


def for_parts(matrix: Array) -> Array:
    """A `matrix` that acts on `K`, made to act on the parts of `whole_spectrum`. A step skips that sum."""
    return matrix @ whole_spectrum(np.eye(COARSE_K.size + K.size)).T


def on_every_k(windows: Array) -> Array:
    """Interpolate rows from `PAIR_K` to `K`.

    The rows are joined end to end, which spoils only the ends, where a window is constant or unused.
    """
    joined = windows.ravel()
    midpoints = np.correlate(joined, _MIDPOINT, "same")  # each lies before the node of its index
    return np.concatenate((joined, midpoints)).take(_every_k(len(windows)), mode="clip")


@cache
def _every_k(rows: int) -> NDArray[np.intp]:
    """Shape (rows, `K`): indices into all the rows' nodes, followed by all their midpoints."""
    steps = np.where(FINE_TO_K < 4, 0, np.minimum(FINE_TO_K, 2 * PAIR_K.size - 2))
    return (steps + 1) // 2 + PAIR_K.size * (np.arange(rows)[:, None] + rows * (steps % 2))


class Sampling:
    """Every `stride`-th of `LOG10_MASS` around a mass range, and of `K` from `FIRST_K`."""

    def __init__(self, lowest: float, highest: float, stride: int) -> None:
        step = stride * MASS_STEP
        first = math.floor((lowest - LOG10_MASS[0]) / step) - _MARGIN
        last = max(math.ceil((highest - LOG10_MASS[0]) / step), _MARGIN) + _MARGIN
        first = max(min(first, (LOG10_MASS.size - 1) // stride - 2 * _MARGIN), 0)  # A spline needs six nodes.
        self.stride = stride
        self.rows = slice(stride * first, stride * last + 1, stride)
        self.nodes = Grid(LOG10_MASS[self.rows])
        self.k = K[FIRST_K::stride]


class Layout:
    """Use `layout_for`, which builds each layout once.

    Attributes
    ----------
    coarse, fine
        The second serves only pairs of galaxies within haloes, where these are sharply cut in mass.
    to_pair_nodes
        Shape (pair nodes, coarse nodes).
    """

    def __init__(self, log10_mass_range: tuple[float, float]) -> None:
        self.log10_mass_range = lowest, highest = log10_mass_range
        self.coarse, self.fine = Sampling(lowest, highest, 2), Sampling(lowest, highest, 1)
        if log10_mass_range == (LOG10_MASS[0], LOG10_MASS[-1]):
            self.pairs = PAIRS
        else:
            self.pairs = Pairs(np.linspace(lowest, highest, max(6, math.ceil(4 * (highest - lowest)) + 1)))
        self.to_pair_nodes = read_only(self.coarse.nodes.matrix(self.pairs.grid.nodes))


@dataclass(frozen=True)
class Quadrature:
    """A midpoint rule in log10 mass.

    Attributes
    ----------
    projection
        Shape (rows, cells). It projects densities onto the coarse nodes and onto the pair nodes. It also sums
        them times 1, being unsimulated, M, M if unsimulated, and the waves of `_RINGING_FREQUENCIES`.
    coarse, pairs, sums
        Those rows.
    to_fine_nodes
        Shape (fine nodes, cells).
    """

    log10_mass: Array
    step: float
    projection: Array
    coarse: slice
    pairs: slice
    sums: slice
    to_fine_nodes: Array


layout_for = lru_cache(maxsize=16)(Layout)


@lru_cache(maxsize=32)
def quadrature_for(layout: Layout, largest_step: float, simulated: tuple[float, float]) -> Quadrature:
    lowest, highest = layout.log10_mass_range
    count = max(8, math.ceil(round((highest - lowest) / largest_step, 6)))
    step = (highest - lowest) / count
    masses = read_only(lowest + step * (np.arange(count) + 0.5))
    unsimulated = (masses < simulated[0]) | (masses > simulated[1])
    phases = np.outer(_RINGING_FREQUENCIES, masses)
    sums = (
        np.ones(count),
        unsimulated,
        10.0**masses,
        10.0**masses * unsimulated,
        np.cos(phases),
        np.sin(phases),
    )
    coarse, pairs = layout.coarse.nodes.matrix(masses).T, layout.pairs.grid.matrix(masses).T
    nodes = len(coarse) + len(pairs)
    rows = slice(len(coarse)), slice(len(coarse), nodes), slice(nodes, None)
    projection = np.vstack((coarse, pairs, *sums)).copy()
    return Quadrature(masses, step, projection, *rows, layout.fine.nodes.matrix(masses).T.copy())


def step_resolving(feature_width: float) -> float:
    """The midpoint rule is exact to 1e-5 for an erf or a Gaussian that is at least one step wide."""
    for step in _QUADRATURE_STEPS:
        if step <= feature_width:
            return step
    raise OutsideDomainError(
        f"feature_width = {feature_width:g} is outside its range [{_QUADRATURE_STEPS[-1]}, inf)"
    )
