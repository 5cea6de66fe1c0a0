"""One box and one catalogue, reduced to what can be pooled with other boxes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mgemu_cobaya.halos.measured import HaloDefinition
from mgemu_cobaya.numerics.arrays import Array
from mgemu_cobaya.simulation import resolution
from mgemu_cobaya.simulation.binning import Binning, shell_volumes
from mgemu_cobaya.simulation.halo_pairs import pair_sums
from mgemu_cobaya.simulation.matter_around import Matter
from mgemu_cobaya.simulation.mesh import power_by_mode
from mgemu_cobaya.simulation.nfw import ConcentrationFit
from mgemu_cobaya.simulation.particle_mocks import halo_multipoles, mock_statistics
from mgemu_cobaya.simulation.snapshot import Box, HaloCatalogue, Snapshot

_FINEST_MESH = 1024
_POWER_BINS = 64  # of 0.05 dex


@dataclass(frozen=True, eq=False)
class Counts:
    """Sums have the same shape for every box, and are NaN where it does not resolve them.

    Attributes
    ----------
    lowest_mass, lowest_profile_mass
        log10 of the lightest halo with a resolved mass, and with a resolved concentration.
    log10_masses, concentrations, dispersions
        Of each halo.
    matter
        Shape (2, density, r): the particles around the heaviest haloes, and the number if they were even.
    power
        Shape (3, bin): the sums of 1, k and P over the modes.
    """

    box: Box
    definition: HaloDefinition
    particle_mass: float
    lowest_mass: float
    lowest_profile_mass: float
    log10_masses: Array
    concentrations: Array | None
    dispersions: Array
    matter: Array
    power: Array
    pairs: Array
    multipoles: Array
    mocks: dict[str, Array]


def _concentrations(matter: Matter, haloes: HaloCatalogue, lowest: float, inner: float) -> Array:
    snapshot, fit, radii = matter.snapshot, ConcentrationFit(inner), haloes.radii
    resolved, values = np.flatnonzero(haloes.log10_masses >= lowest), np.full(len(haloes), np.nan)
    for i, rows in zip(resolved, matter.inside(haloes, resolved), strict=False):
        if not 0.5 < rows.size * snapshot.particle_mass / haloes.masses[i] < 2:
            raise ValueError(
                f"halo {i} has M200c = {haloes.masses[i]:.3g} Msun/h, but the particles inside its R200c "
                f"weigh {rows.size * snapshot.particle_mass:.3g}: the catalogue is not this snapshot's"
            )
        offsets = snapshot.box.separation(snapshot.positions[rows], haloes.positions[i])
        values[i] = fit(np.linalg.norm(offsets, axis=1) / radii[i])
    return values


def _matter_around(
    matter: Matter, haloes: HaloCatalogue, ranked: NDArray[np.intp], binning: Binning
) -> Array:
    box, edges = matter.snapshot.box, binning.edges
    sizes = np.rint(10**binning.densities * box.volume).astype(int)
    volumes = np.full((sizes.size, edges.size - 1), np.nan)
    if samples := int((sizes <= ranked.size).sum()):
        rows = ranked[: sizes[samples - 1]]
        labels = np.searchsorted(sizes, np.arange(rows.size), "right")
        volumes[:samples] = matter.volumes(haloes.positions[rows], labels, samples, edges)[:, 1:].cumsum(
            axis=0
        )
    volumes[:, edges[:-1] < resolution.SEPARATION_SOFTENINGS * resolution.softening_of(box)] = np.nan
    return np.array([volumes, np.outer(sizes, shell_volumes(edges))]) * len(matter.snapshot) / box.volume


def power_mesh(particles: int) -> int:
    """Twice as fine as the particles, if that is not too large."""
    return int(np.clip(2 * round(particles ** (1 / 3)), 8, _FINEST_MESH))


def _power(snapshot: Snapshot) -> Array:
    """To two thirds of the Nyquist wavenumber."""
    n = power_mesh(len(snapshot))
    k, counts, totals = (column[1 : n**2 // 9] for column in power_by_mode(snapshot, n))
    bins = (20 * np.log10(k / k[0]) + 0.01).astype(int)
    return np.array([np.bincount(bins, weights, _POWER_BINS) for weights in (counts, counts * k, totals)])


def count_box(snapshot: Snapshot, catalogues: Sequence[HaloCatalogue], binning: Binning) -> list[Counts]:
    """One for each catalogue. The first alone has concentrations, so that none counts twice."""
    lowest, power, matter = resolution.resolved_log10_mass(snapshot), _power(snapshot), Matter(snapshot)
    lowest_profile, results = resolution.profile_log10_mass(snapshot, binning.inner_radius), list[Counts]()
    for haloes in catalogues:
        haloes.require_same_box(snapshot)
        masses, unknown = haloes.log10_masses, np.full(len(haloes), np.nan)
        ranked = np.argsort(-masses, kind="stable")[: (masses >= lowest).sum()]
        counts = Counts(
            snapshot.box,
            haloes.definition,
            snapshot.particle_mass,
            lowest,
            lowest_profile,
            masses,
            None if results else _concentrations(matter, haloes, lowest_profile, binning.inner_radius),
            unknown if haloes.dispersions is None else haloes.dispersions,
            _matter_around(matter, haloes, ranked, binning),
            power,
            pair_sums(haloes, ranked),
            halo_multipoles(haloes, ranked),
            mock_statistics(matter, haloes) if haloes.definition == "overdensity" else {},
        )
        results.append(counts)
    return results
