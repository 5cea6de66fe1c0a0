"""xi_hh and the moments of pairwise velocities, between bins of abundance."""

import numpy as np
from numpy.typing import NDArray

from mgemu_cobaya.halos.measured import MomentTable, PairTable
from mgemu_cobaya.numerics.arrays import Array
from mgemu_cobaya.simulation.binning import FARTHEST, FEWEST_HALOES, R_EDGES, shell_radii
from mgemu_cobaya.simulation.pair_counts import MOMENTS, labelled_pairs
from mgemu_cobaya.simulation.snapshot import HaloCatalogue

_DENSITY_EDGES = np.array([-5.0, *np.arange(-4.5, -1.9, 0.25)])
_FIRST_MOMENT = int(np.searchsorted(R_EDGES, 0.19))
_FARTHEST_MOMENT = 1 / 7  # of the box


def pair_sums(haloes: HaloCatalogue, ranked: NDArray[np.intp]) -> Array:
    """Shape (bin, bin, shell, 1 + `MOMENTS`): the random pairs, and the sums over the real ones.

    `ranked` are the resolved haloes, heaviest first. What they or the box cannot give is NaN.
    """
    box, sums = haloes.box, np.full((*2 * _DENSITY_EDGES.shape, R_EDGES.size - 1, 1 + MOMENTS), np.nan)
    ranks, edges = np.round(10**_DENSITY_EDGES * box.volume), R_EDGES[FARTHEST * box.size > R_EDGES]
    if (bins := int((ranks <= ranked.size).sum())) and edges.size > 1:
        rows = ranked[: int(ranks[bins - 1])]
        labels = np.searchsorted(ranks, np.arange(rows.size), "right")
        velocities = None if haloes.velocities is None else haloes.velocities[rows]
        found = labelled_pairs(haloes.positions[rows], velocities, labels, bins, box.size, edges)[:, :, 1:]
        known = sums[:bins, :bins, : edges.size - 1]
        known[..., 0] = PairTable(_DENSITY_EDGES[:bins], edges, 0 * found[..., 0]).random_pairs(box.volume)
        known[..., 1 : 1 + found.shape[-1]] = found
    return sums


def _filled_edges(sums: Array, volume: float) -> Array:
    """Those of the bins that were measured. In a small box, the first few bins become one."""
    return _DENSITY_EDGES[np.isfinite(sums[0, :, 0, 0]) & (10**_DENSITY_EDGES * volume >= FEWEST_HALOES)]


def _merged(sums: Array, edges: Array) -> Array:
    """The sums in the wider bins that end at `edges`, on and above the diagonal."""
    fine = _DENSITY_EDGES[edges[-1] >= _DENSITY_EDGES]
    merge, upper = np.eye(edges.size)[np.searchsorted(edges, fine)], np.triu(np.ones((fine.size,) * 2))
    return np.einsum(
        "ia,jb,ij,ij...->ab...", merge, merge, upper, sums[: fine.size, : fine.size], optimize=True
    )


def xi_hh_table(sums: Array, size: float) -> PairTable | None:
    """`size` is that of the smallest box in the `sums`."""
    if not (edges := _filled_edges(sums, size**3)).size:
        return None
    shells = np.isfinite(sums[0, 0, :, 0]).sum()
    upper = _merged(sums[:, :, :shells, :2], edges)
    random, counted = np.moveaxis(upper + upper.swapaxes(0, 1), -1, 0)
    return PairTable(edges, R_EDGES[: shells + 1], counted / random - 1)


def _central(
    r: Array, rr: Array, tt: Array, rrr: Array, rtt: Array, rrrr: Array, rrtt: Array, tttt: Array
) -> Array:
    c30, c40 = rrr - 3 * r * rr + 2 * r**3, rrrr - 4 * r * rrr + 6 * r**2 * rr - 3 * r**4
    c12, c22 = rtt - r * tt, rrtt - 2 * r * rtt + r**2 * tt
    return np.array([r, np.maximum(rr - r**2, 0), np.maximum(tt, 0), c30, c12, c40, c22, tttt])


def moment_table(sums: Array, size: float) -> MomentTable | None:
    """In bins and shells that are twice as wide as those of xi_hh, because moments are noisier."""
    edges = _filled_edges(sums, size**3)
    shells = (np.searchsorted(R_EDGES, _FARTHEST_MOMENT * size) - 1 - _FIRST_MOMENT) // 2
    if not edges.size or shells < 1 or np.isnan(sums[0, 0, 0, -1]):
        return None
    edges, kept = (
        np.union1d(edges[edges % 0.5 == 0], edges[-1]),
        slice(_FIRST_MOMENT, _FIRST_MOMENT + 2 * shells),
    )
    narrow = _merged(sums[:, :, kept, 1:], edges)[np.triu_indices(edges.size)]
    counts, *moments = np.moveaxis(narrow, -1, 0).reshape(MOMENTS, -1, shells, 2)
    ln_r = np.broadcast_to(np.log(shell_radii(R_EDGES))[kept].reshape(shells, 2), counts.shape)
    r, pairs = np.exp(np.average(ln_r, -1, counts + 1e-9)), counts.sum(axis=-1)
    return MomentTable(edges, r, pairs, _central(*np.sum(moments, axis=-1) / np.maximum(pairs, 1)))
