"""The covariance that comes from the finite number of haloes, and of satellites in each.

One more halo changes an estimator by its own pairs, less what its galaxies add to the estimator's
normalisation. Haloes are a Poisson sample, so the covariance is the sum over haloes of the products of
those changes. This is the 1-halo trispectrum, with the terms in which pairs share a galaxy.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mgemu_cobaya.galaxies import observables
from mgemu_cobaya.galaxies.halo_model import HaloModel
from mgemu_cobaya.galaxies.layout import FIRST_K
from mgemu_cobaya.galaxies.occupation import Occupancy, Occupation
from mgemu_cobaya.galaxies.redshift_observables import one_halo_rows
from mgemu_cobaya.galaxies.redshift_space import galaxy_variances, pair_dispersions
from mgemu_cobaya.galaxies.statistics import Galaxies
from mgemu_cobaya.halos.profiles import INNER
from mgemu_cobaya.inference.measurement import Probe
from mgemu_cobaya.numerics.arrays import Array
from mgemu_cobaya.numerics.grids import K_GRID, MASS_GRID, K
from mgemu_cobaya.probes.geometry import (
    FINE_K,
    MODES,
    shared_volumes,
    shell_volumes,
)
from mgemu_cobaya.probes.predictor import rows_of

_STEP, _POSITION_STEP = 0.025, 0.125  # dex
_REACH = 4.0  # R200c: further out, it does not matter where in its halo a satellite lies

_SMOOTH_K = slice(1600, None, 3)  # of FINE_K: enough for the scales of one halo
_CELLS = 120
_EDGES = np.geomspace(0.002, 8.0, _CELLS + 1)
_SHELLS = Probe("xi_gg", np.ones(_CELLS), _EDGES[:-1], _EDGES[1:])
_RINGS = Probe("wp", np.ones(_CELLS), _EDGES[:-1], _EDGES[1:], pi_max=_EDGES[-1])


@dataclass(frozen=True)
class _OneMass:
    """Galaxies in haloes of nearly one mass, which make the halo model give up those haloes' profiles."""

    log10_mass: float
    satellites: float

    def occupy(self, log10_mass: Array) -> Occupancy:
        centrals = np.exp(-0.5 * ((log10_mass - self.log10_mass) / _STEP) ** 2)
        return Occupancy(centrals, np.full(log10_mass.shape, self.satellites))


def halo_noise(
    model: HaloModel, occupation: Occupation, galaxies: Galaxies, probes: Sequence[Probe]
) -> tuple[Array, Array]:
    """The covariance times the volume, and the values' response to an overdensity of the whole survey."""
    halos, density = galaxies.halos, galaxies.number_density
    masses, groups = _hosts(model, occupation, galaxies, _STEP)

    # Each has shape (mass, values): what one pair of that sort adds to the values.
    rows, lensed = np.concatenate([probe.per_spectrum(galaxies) for probe in probes]), _each(probes, "lensed")
    pair_rows, matter_rows = rows * ~lensed[:, None], rows * lensed[:, None]
    profiles = np.array([_profiles(model, galaxies, mass) for mass in masses]).swapaxes(0, 1)
    mixed, paired = profiles[:2] @ pair_rows.T / density**2
    central_matter, satellite_matter = profiles[2:] @ matter_rows.T / density
    # What one galaxy adds: itself to n_g, and a dilution of the pairs within haloes.
    counted = np.concatenate([probe.per_galaxy() for probe in probes])
    diluted = 2 * pair_rows @ galaxies.power_gg(K, "1h") + matter_rows @ galaxies.power_gm(K, "1h")
    for probe, columns in zip(probes, rows_of(probes), strict=True):
        if probe.needs_velocities:  # What a pair adds depends on its dispersion too.
            of_pairs = one_halo_rows(probe.matrix())
            mixed[:, columns], paired[:, columns] = _moving_pairs(galaxies, masses, profiles[:2], of_pairs)
            diluted[columns] = 2 * np.tensordot(of_pairs, galaxies.redshift_spectra.one_halo)
    galaxy = counted - diluted / density

    covariance, response = np.zeros((counted.size,) * 2), np.zeros(counted.size)
    for hosts, central, satellites in groups:
        mean = satellites[:, None]
        of_satellite = galaxy + satellite_matter + 2 * (central * mixed + mean * paired)
        of_halo = central * (galaxy + central_matter) + mean * (of_satellite - mean * paired)
        covariance += (of_halo.T * hosts) @ of_halo + (of_satellite.T * (hosts * satellites)) @ of_satellite
        # A satellite's pair with the central is in the Poisson noise of the pair counts.
        covariance -= 4 * central * (mixed.T * (hosts * satellites)) @ mixed
        response += (hosts * halos.bias(masses)) @ of_halo
    return covariance + _position_noise(model, occupation, galaxies, probes), response


def _moving_pairs(galaxies: Galaxies, masses: Array, profiles: Array, rows: Array) -> Array:
    """Shape (2, mass, values), from the two sorts of pairs' `profiles` and a probe's `one_halo_rows`."""
    variances = np.exp(
        MASS_GRID.interpolate(np.log(galaxy_variances(galaxies.halos, galaxies.terms).T + 1e-12), masses)
    ).T
    spectra = pair_dispersions(variances)[..., None] * profiles[..., None, FIRST_K::2]
    return np.tensordot(spectra, rows, ((2, 3), (1, 2))) / galaxies.number_density**2


def _hosts(
    model: HaloModel, occupation: Occupation, galaxies: Galaxies, step: float
) -> tuple[Array, list[tuple[Array, float, Array]]]:
    """Masses; and for haloes with a central and without, their density, centrals and mean satellites."""
    lowest, highest = model.log10_mass_range
    edges = np.linspace(lowest, highest, math.ceil((highest - lowest) / step) + 1)
    masses = (edges[1:] + edges[:-1]) / 2
    counts = galaxies.halos.mass_function(masses) * np.diff(edges)
    if (completeness := galaxies.terms.completeness(masses)) is not None:
        counts = counts * completeness
    centrals, with_central, without_central = occupation.occupy(masses)
    groups = [(counts * centrals, 1.0, with_central)]
    if without_central is not None:
        groups.append((counts * (1 - centrals), 0.0, without_central))
    return masses, groups


def _position_noise(
    model: HaloModel, occupation: Occupation, galaxies: Galaxies, probes: Sequence[Probe]
) -> Array:
    """A satellite near the centre makes more pairs, and lenses more, than the mean one does."""
    halos, density = galaxies.halos, galaxies.number_density
    lensed, projected = _each(probes, "lensed"), _each(probes, "projected")
    lower = np.concatenate([probe.lower if probe.lower.size else [np.inf] for probe in probes])
    k = FINE_K[_SMOOTH_K]
    windows = np.concatenate([probe.window(k) for probe in probes]) * MODES[_SMOOTH_K] * _SMOOTH_K.step
    centred = 1 - (galaxies.terms.off_fraction or 0.0)
    with_central = np.hstack([_pairs_with_centre(probe) for probe in probes]) * (2 * centred / density**2)
    shell_windows, ring_windows = _SHELLS.window(k), _RINGS.window(k)
    projection = shared_volumes(_SHELLS, _RINGS, math.inf)
    projection /= projection.sum(axis=1, keepdims=True)
    surface_density = halos.cosmology.matter_density * observables.PER_SQUARE_PARSEC

    masses, groups = _hosts(model, occupation, galaxies, _POSITION_STEP)
    profiles = MASS_GRID.interpolate(model.satellite_profiles(halos, galaxies.terms), masses)
    radii = galaxies.terms.satellite_extent * halos.radius(masses)[:, None]
    in_shells = INNER.evaluate(profiles, np.sqrt(_SHELLS.lower * _SHELLS.upper) / radii) * shell_volumes(
        _SHELLS
    )
    covariance = np.zeros((lower.size,) * 2)
    for i, mass in enumerate(masses):
        near = lower < _REACH * radii[i]
        if not near.any() or not any(hosts[i] * satellites[i] for hosts, _, satellites in groups):
            continue
        # Rows: the satellite's shell, which xi_gg sees, then its projected ring, which the others see.
        shares = in_shells[i] / in_shells[i].sum()
        joint = shares[:, None] * projection
        weights = np.concatenate([shares, joint.sum(axis=0)])
        moments = np.block([[np.diag(shares), joint], [joint.T, np.diag(joint.sum(axis=0))]])
        moments -= np.outer(weights, weights)
        window = shares @ shell_windows * (2 / density**2)
        matter = (
            K_GRID.interpolate(_profiles(model, galaxies, mass)[2], np.log(k)) * surface_density / density
        )
        effects = np.zeros((2 * _CELLS, near.sum()))
        for chosen, rows, cells in (
            (~projected, slice(_CELLS), shell_windows * (window * k / math.pi)),
            (projected & ~lensed, slice(_CELLS, None), ring_windows * window),
            (lensed, slice(_CELLS, None), ring_windows * matter),
        ):
            effects[rows, chosen[near]] = cells @ windows[near & chosen].T
        for hosts, central, satellites in groups:
            own = effects * np.where(lensed[near], 1.0, satellites[i])
            # The square of the pair with the central is in the Poisson noise of the pair counts.
            half = own.T @ moments @ (own / 2 + central * with_central[:, near])
            covariance[np.ix_(near, near)] += hosts[i] * satellites[i] * (half + half.T)
    return covariance


def _pairs_with_centre(probe: Probe) -> Array:
    """Shape (shells then rings, values): the chance of lying in a bin, over the bin's volume or area."""
    pairs = np.zeros((2, _CELLS, probe.values.size))
    if (volumes := probe.pair_volumes()) is not None:
        inner, outer = _SHELLS.lower[:, None], _SHELLS.upper[:, None]
        shares = (probe.upper.clip(inner, outer) - probe.lower.clip(inner, outer)) / (outer - inner)
        pairs[int(probe.projected)] = shares / volumes
    return pairs.reshape(2 * _CELLS, -1)


def _each(probes: Sequence[Probe], attribute: str) -> np.ndarray:
    """For each value, this attribute of its probe."""
    return np.repeat([getattr(probe, attribute) for probe in probes], [probe.values.size for probe in probes])


def _profiles(model: HaloModel, galaxies: Galaxies, log10_mass: float) -> Array:
    """Shape (4, K): the pairs central-satellite, satellite-satellite, central-matter, satellite-matter."""
    terms = replace(galaxies.terms, incompleteness_slope=None, log10_Minc=None)
    alone, pairs = (model.predict(galaxies.halos, _OneMass(log10_mass, n), terms) for n in (0.0, 1.0))
    hosts, central_matter = alone.number_density, alone.power_gm(K, "1h")
    return np.array(
        [
            2 * hosts * pairs.power_gg(K, "1h_cs"),
            4 * hosts * pairs.power_gg(K, "1h_ss"),
            central_matter,
            2 * pairs.power_gm(K, "1h") - central_matter,
        ]
    )
