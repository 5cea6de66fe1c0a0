"""The fast step: sums of the kernels over one population of galaxies.

Brackets are integrals over dn/dM dM. Spectra come out times n_g^2 for P_gg, and times n_g for P_gm.
`np.vecmat` stands for a matrix product wherever there are few rows, since it is then faster.
So is `take` when it clips its indices instead of checking them.
"""

from dataclasses import dataclass

import numpy as np

from mgemu_cobaya.galaxies.layout import on_every_k
from mgemu_cobaya.galaxies.tabulate import ClusteringKernels, LensingKernels
from mgemu_cobaya.numerics.arrays import Array


@dataclass(slots=True)
class Hosts:
    """The haloes that hold galaxies, as the 2-halo terms see them.

    Attributes
    ----------
    windows
        Shape (pair nodes, `PAIR_K`): W(k|M) = dn (N_c u_c + N_s u_s).
    moments
        Shape (rank, `K`): W_i(k) = <(N_c u_c + N_s u_s) B_i>.
    """

    windows: Array
    moments: Array


def hosts_of(kernels: ClusteringKernels, galaxies: Array) -> Hosts:
    """`galaxies` are dn N_c and dn N_s, of shape (2, pair nodes)."""
    windows = np.vecmat(galaxies.T, kernels.pair_windows)
    return Hosts(windows, on_every_k(kernels.mass_factors.dot(windows)))


def one_halo(densities: Array, kernels: Array) -> Array:
    """On the kernels' wavenumbers: the sum over haloes of two kernels, with a row of `densities` for each.

    For P_gg it is 2 <N_c lambda u_c u_s> + <N_s (N_s - 1) u_s^2>, and for P_gm <(N_c u_c + N_s u_s) P_own>.
    """
    return densities.ravel().dot(kernels)


def close_pairs(kernels: ClusteringKernels, hosts: Hosts) -> Array:
    """On `PAIR_K`: the sum over two masses of W(1) W(2) (P_hh - P_far)."""
    pairs, windows = kernels.pairs, hosts.windows
    terms = windows.take(pairs.lighter, 0, mode="clip")
    terms *= kernels.close_pairs
    terms *= windows.take(pairs.heavier, 0, mode="clip")
    return pairs.orderings.dot(terms)


def far_pairs(kernels: ClusteringKernels, hosts: Hosts) -> Array:
    """On `K`: sum_ij W_i W_j P_ij."""
    return np.einsum("ik,jk,ijk->k", hosts.moments, hosts.moments, kernels.power_far)


def far_matter(kernels: LensingKernels, hosts: Hosts) -> Array:
    """On `K`: sum_i W_i P_i."""
    return np.add.reduce(hosts.moments * kernels.power_hm)
