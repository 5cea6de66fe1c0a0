"""n_g, xi_gg, w_p, multipoles and DeltaSigma of a galaxy catalogue, with their jackknife covariance."""

import math
from functools import partial

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.integrate import cumulative_simpson, simpson
from scipy.special import eval_legendre, spherical_jn
from tqdm import tqdm

from mgemu_cobaya.inference.measurement import Measurement, Probe, check_size
from mgemu_cobaya.numerics.arrays import Array, within
from mgemu_cobaya.probes import MULTIPOLE_KINDS, MULTIPOLES
from mgemu_cobaya.simulation.mocks import GalaxyCatalogue
from mgemu_cobaya.simulation.pair_counts import COUNT, LEGENDRE, auto_pairs
from mgemu_cobaya.simulation.projected_mass import disc_window, projected_counts
from mgemu_cobaya.simulation.regions import Regions
from mgemu_cobaya.simulation.snapshot import Snapshot

_ORDERS = (0, 2, 4)
_SIMPSON_STEP = 0.15  # in ln r_p, at most


def _ball_window(x: Array, ell: int) -> Array:
    """The mean over a ball of a Legendre polynomial about z, times a wave that runs across z."""
    t = np.append(0, np.geomspace(1e-4, max(x.max(), 1), 2000))
    integral = cumulative_simpson(t**2 * spherical_jn(ell, t), x=t)
    return 3 * abs(eval_legendre(ell, 0)) * np.interp(x, t[1:], integral / t[1:] ** 3)


def _leave_one_out(by_region: NDArray) -> NDArray:
    """Row 0 is the mean over all regions, and row 1 + i the mean without region i."""
    total = by_region.sum(axis=0)
    return np.concatenate([[total / len(by_region)], (total - by_region) / (len(by_region) - 1)])


# A region's pairs are compared with randoms as Landy and Szalay do, here analytically. Over the whole box
# the terms cancel; without them a region's edges would add false variance.


def _auto_correlation(
    positions: NDArray, edges: Array, regions: Regions, depth: float = 0.0, terms: int = COUNT
) -> list[Array]:
    """xi_0, xi_2 and xi_4, or the first alone, in spherical shells, or the mean xi in cylinders to `depth`.

    Rows as in `_leave_one_out`.
    """
    volumes = 2 * math.pi * depth * edges**2 if depth else 4 * math.pi / 3 * edges**3
    count, shares = len(positions), volumes / regions.box_size**3
    pairs = auto_pairs(positions, regions.box_size, edges, regions.per_side, depth, terms).cumsum(axis=1)
    census, correlations = _leave_one_out(regions.census(positions)[:, None]), []
    for term, ell in enumerate(_ORDERS[:terms]):
        window = disc_window if depth else partial(_ball_window, ell=ell)
        randoms = (
            2 * regions.smoothed_census(positions, edges / 2, window) - (ell == 0) * count / regions.count
        )
        excess = np.diff(2 * pairs[..., term] * count / (count - 1) - shares * count * randoms)
        correlations.append(
            (2 * ell + 1) * _leave_one_out(excess) / (census**2 * regions.count * np.diff(shares))
        )
    return correlations


def _excess_mass(lenses: NDArray, matter: Snapshot, radii: Array, regions: Regions) -> Array:
    """The mass above the mean within each projected radius of a lens. Rows as in `_leave_one_out`."""
    census, shares = regions.census(lenses)[:, None], math.pi * (radii / regions.box_size) ** 2
    nearby = regions.smoothed_census(matter.positions, radii, disc_window) - len(matter) / regions.count
    excess = projected_counts(lenses, matter.positions, radii, regions)
    excess -= shares * (census * len(matter) + len(lenses) * nearby)
    return matter.particle_mass * _leave_one_out(excess) / _leave_one_out(census)


def _delta_sigma(galaxies: GalaxyCatalogue, matter: Snapshot, edges: Array, regions: Regions) -> Array:
    """The mean over an annulus from a to b is [2 integral of M dlnR - M(b) + M(a)] / area."""
    widths = np.diff(np.log(edges))
    steps = 2 * math.ceil(widths.max() / (2 * _SIMPSON_STEP))
    radii = np.append(np.geomspace(edges[:-1], edges[1:], steps, endpoint=False, axis=1), edges[-1])
    nodes = steps * np.arange(widths.size)[:, None] + np.arange(steps + 1)
    mass = _excess_mass(galaxies.positions, matter, radii, regions)[:, nodes]
    integral = simpson(mass, dx=1 / steps) * widths
    return (2 * integral - mass[..., -1] + mass[..., 0]) / (math.pi * np.diff(edges**2)) / 1e12


def _checked_edges(name: str, edges: ArrayLike, box_size: float) -> Array:
    array = within(f"a bin edge of {name}", edges, 1e-3, box_size / 2)
    if array.ndim != 1 or array.size < 2 or (np.diff(array) <= 0).any():
        raise ValueError(f"the bin edges of {name} must be two or more values that rise")
    check_size(array.size)
    return array


def measure_galaxies(
    galaxies: GalaxyCatalogue,
    xi_edges: ArrayLike | None = None,
    wp_edges: ArrayLike | None = None,
    pi_max: float = 100.0,
    delta_sigma_edges: ArrayLike | None = None,
    matter: Snapshot | None = None,
    regions_per_side: int = 12,
    progress: bool = False,
    multipole_edges: ArrayLike | None = None,
) -> Measurement:
    """n_g, and each statistic whose bin edges are given, averaged over its bins.

    Parameters
    ----------
    galaxies
        From `populate`.
    xi_edges, wp_edges, delta_sigma_edges, multipole_edges
        Shape (bins + 1,), in comoving Mpc/h. xi_gg is in real space. w_p, xi_0, xi_2 and xi_4 are in
        redshift space, seen along z.
    pi_max
        The line-of-sight limit of w_p, in Mpc/h.
    matter
        The particles, or a random share of them, which DeltaSigma projects through the whole box.
    regions_per_side
        The jackknife has the square of this many columns.
    progress
        Show a progress bar.

    Returns
    -------
    Measurement
        With the jackknife covariance.
    """
    box = galaxies.box
    regions = Regions(box.size, int(within("regions_per_side", regions_per_side, 2, 64)))
    if np.count_nonzero(regions.census(galaxies.positions)) < 2:
        raise ValueError(f"{len(galaxies)} galaxies in one region are too few for a jackknife")
    given = {"xi_gg": xi_edges, "wp": wp_edges, MULTIPOLES: multipole_edges, "delta_sigma": delta_sigma_edges}
    edges = {
        kind: _checked_edges(kind, value, box.size) for kind, value in given.items() if value is not None
    }
    if "wp" in edges:
        within("pi_max", pi_max, 0.1, box.size / 2)
    if "delta_sigma" in edges and (
        matter is None or not math.isclose(matter.box.size, box.size, rel_tol=1e-4)
    ):
        raise ValueError("DeltaSigma needs the particles of the galaxies' box")

    samples = [_leave_one_out(regions.census(galaxies.positions)[:, None]) * regions.count / box.volume]
    probes = [Probe("number_density", samples[0][0])]
    for kind, bins in tqdm(edges.items(), "pairs", unit="probe", disable=not progress):
        if kind == "xi_gg":
            measured = _auto_correlation(galaxies.positions, bins, regions)
        elif kind == "wp":
            measured = [2 * pi_max * _auto_correlation(galaxies.redshift_space, bins, regions, pi_max)[0]]
        elif kind == MULTIPOLES:
            measured = _auto_correlation(galaxies.redshift_space, bins, regions, terms=LEGENDRE)
        elif matter is not None:
            measured = [_delta_sigma(galaxies, matter, bins, regions)]
        for name, values in zip(MULTIPOLE_KINDS if kind == MULTIPOLES else [kind], measured, strict=True):
            probes.append(
                Probe(name, values[0], bins[:-1], bins[1:], pi_max=pi_max if kind == "wp" else None)
            )
        samples += measured
    covariance = (regions.count - 1) * np.atleast_2d(np.cov(np.hstack(samples)[1:].T, bias=True))
    return Measurement(box.z, tuple(probes), covariance, n_realisations=regions.count)
