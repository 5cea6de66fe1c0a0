"""The slow step: what one halo, or one pair of haloes, adds to the spectra, whatever the occupation.

A window is the Fourier transform of where a galaxy lies in its halo: u_c(k|M) for a central, which is 1
unless centrals are displaced, and u_s(k|M) for a satellite.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from mgemu_cobaya.cosmology import expansion_rate
from mgemu_cobaya.galaxies.layout import PAIR_K, Layout, Sampling
from mgemu_cobaya.galaxies.survey_terms import SurveyTerms
from mgemu_cobaya.galaxies.windows import RADII_TODAY, windows
from mgemu_cobaya.halos.clustering import close_to_fourier
from mgemu_cobaya.halos.pairs import PAIRS, Pairs
from mgemu_cobaya.halos.profiles import INNER, OUTER
from mgemu_cobaya.halos.tables import HaloTables
from mgemu_cobaya.numerics.arrays import Array, read_only
from mgemu_cobaya.numerics.grids import LOG10_MASS, K

_MASSES = 10.0**LOG10_MASS


@dataclass(slots=True)
class ClusteringKernels:
    """For P_gg.

    Attributes
    ----------
    one_halo
        From `tabulate_one_halo`, on the coarse sampling.
    central, satellite
        Shape (coarse nodes, coarse k): u_c, or None where it is 1, and u_s.
    pair_windows
        Shape (pair nodes, 2, `PAIR_K`): the same two.
    mass_factors, power_far
        As in `HaloClustering`. The former has shape (rank, pair nodes), and includes `assembly_bias`.
    close_pairs
        Shape (pair, `PAIR_K`): P_hh - P_far, for each of `pairs`.
    """

    one_halo: Array
    central: Array | None
    satellite: Array
    pair_windows: Array
    mass_factors: Array
    power_far: Array
    close_pairs: Array
    pairs: Pairs


@dataclass(slots=True)
class LensingKernels:
    """For P_gm.

    Attributes
    ----------
    one_halo
        Shape (2 x coarse nodes, coarse k): u_c, then u_s, times the halo's own part of P_hm.
    power_hm
        As in `HaloClustering`.
    """

    one_halo: Array
    power_hm: Array


def tabulate_windows(
    halos: HaloTables, satellites: Array, terms: SurveyTerms, sampling: Sampling
) -> tuple[Array | None, Array]:
    """u_c, or None where it is 1, and u_s. `satellites` are profiles of shape (sampling.nodes, `INNER.x`)."""
    stretch = _stretch(halos)
    u_s = windows(INNER, satellites, sampling, stretch * terms.satellite_extent)
    if not terms.off_fraction:
        return None, u_s
    return terms.central_window(np.outer(stretch * RADII_TODAY[sampling.rows], sampling.k)), u_s


def tabulate_one_halo(u_c: Array | None, u_s: Array) -> Array:
    """Shape (2 x nodes, k): 2 u_c u_s of a central with a satellite, and u_s^2 of two satellites."""
    kernels = np.empty((2, *u_s.shape))
    np.multiply(u_s, 2.0 if u_c is None else 2.0 * u_c, kernels[0])
    np.multiply(u_s, u_s, kernels[1])
    return kernels.reshape(-1, u_s.shape[1])


def tabulate_clustering(
    halos: HaloTables, satellites: Array, terms: SurveyTerms, layout: Layout
) -> ClusteringKernels:
    """`satellites` are their profiles at the coarse nodes."""
    u_c, u_s = tabulate_windows(halos, satellites, terms, layout.coarse)
    pairs, clustering = layout.pairs, halos.clustering
    factors = terms.assembly_bias * clustering.mass_factors.dot(PAIRS.from_masses)
    pair_windows = np.empty((pairs.grid.size, 2, PAIR_K.size))
    pair_windows[:, 0] = 1.0 if u_c is None else layout.to_pair_nodes @ u_c[:, : PAIR_K.size]
    pair_windows[:, 1] = layout.to_pair_nodes @ u_s[:, : PAIR_K.size]
    close = clustering.close_pairs(factors, terms.exclusion_amplitude).T.dot(_close_to_pair_k())
    if pairs is not PAIRS:
        close = pairs.from_tabulated.T.dot(close)
        factors = terms.assembly_bias * clustering.mass_factors.dot(pairs.from_masses)
    return ClusteringKernels(
        one_halo=tabulate_one_halo(u_c, u_s),
        central=u_c,
        satellite=u_s,
        pair_windows=pair_windows,
        mass_factors=factors,
        power_far=clustering.power_far,
        close_pairs=close,
        pairs=pairs,
    )


def tabulate_lensing(
    halos: HaloTables, galaxies: ClusteringKernels, terms: SurveyTerms, layout: Layout
) -> LensingKernels:
    """The windows are taken from `galaxies`."""
    stretch, coarse = _stretch(halos), layout.coarse
    volumes = _MASSES[coarse.rows] / halos.cosmology.matter_density
    own = windows(OUTER, halos.outer_profiles(coarse.rows, volumes), coarse, stretch)
    if terms.baryon_amplitude != 1:
        concentrations = halos.concentrations[coarse.rows]
        moved = INNER.nfw(terms.baryon_amplitude * concentrations, volumes) - INNER.nfw(
            concentrations, volumes
        )
        own = own + windows(INNER, moved, coarse, stretch)
    one_halo = np.empty((2, *own.shape))
    one_halo[0] = own if galaxies.central is None else own * galaxies.central
    np.multiply(own, galaxies.satellite, one_halo[1])
    return LensingKernels(one_halo.reshape(-1, own.shape[1]), halos.clustering.power_hm)


def _stretch(halos: HaloTables) -> float:
    """Comoving R200c over `RADII_TODAY`. It is exactly 1 at z = 0, where all cosmologies share one table."""
    matter = halos.matter
    return (1 + matter.z) / expansion_rate(matter.cosmology.omegam, matter.z) ** (2 / 3) if matter.z else 1.0


@cache
def _close_to_pair_k() -> Array:
    return read_only(close_to_fourier().take(np.searchsorted(K, PAIR_K), axis=1))
