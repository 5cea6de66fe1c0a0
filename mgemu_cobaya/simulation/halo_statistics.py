"""The tables of a training set, from the boxes of one simulation."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from mgemu_cobaya.halos.measured import CorrelationTable, GalaxyMock, MassTable, PowerTable, Role, Simulation
from mgemu_cobaya.numerics.arrays import Array
from mgemu_cobaya.numerics.grids import LOG10_MASS
from mgemu_cobaya.simulation import resolution
from mgemu_cobaya.simulation.binning import (
    DEFAULT_BINNING,
    FEWEST_HALOES,
    MASS_EDGES,
    Binning,
    measured_bins,
    shell_radii,
)
from mgemu_cobaya.simulation.box_counts import Counts, count_box
from mgemu_cobaya.simulation.halo_pairs import moment_table, xi_hh_table
from mgemu_cobaya.simulation.particle_mocks import halo_multipole_table, mock_table
from mgemu_cobaya.simulation.snapshot import HaloCatalogue, Snapshot

_FEWEST_PAIRS = 10


def _joined(boxes: Sequence[Counts], name: str) -> Array:
    return np.concatenate([getattr(counts, name) for counts in boxes])


def _filled_bins(masses: Array, lowest: float, edges: Array) -> list[NDArray[np.intp]]:
    """The haloes of each bin from `lowest`. A bin widens until it holds enough of them."""
    filled, start = [], lowest
    for end in edges[lowest < edges]:
        if (chosen := np.flatnonzero((masses >= start) & (masses < end))).size >= FEWEST_HALOES:
            filled.append(chosen)
            start = end
    return filled


def _cumulative(boxes: Sequence[Counts], notes: list[str]) -> MassTable | None:
    lowest = max(counts.lowest_mass for counts in boxes)
    masses = np.sort(_joined(boxes, "log10_masses"))
    above = masses.size - np.searchsorted(masses, MASS_EDGES)
    kept = (lowest <= MASS_EDGES) & (above >= FEWEST_HALOES)
    limit = "{} particles and R200c of {:g} softening lengths".format(*resolution.mass_limits(boxes[0].box))
    if not kept.any():
        notes.append(
            f"n(>M) is left out: under {FEWEST_HALOES} haloes reach 10^{lowest:.2f} Msun/h ({limit})"
        )
        return None
    notes.append(
        f"n(>M) is left out below 10^{lowest:.2f} Msun/h ({limit}) and above "
        f"10^{MASS_EDGES[kept][-1]:.2f} (under {FEWEST_HALOES} haloes)"
    )
    return MassTable(MASS_EDGES[kept], above[kept] / sum(counts.box.volume for counts in boxes))


def _median_concentration(boxes: Sequence[Counts], notes: list[str]) -> MassTable | None:
    lowest = max(counts.lowest_profile_mass for counts in boxes)
    if lowest == math.inf:
        notes.append("c(M) is left out: the steps of `mgemu simulate` are too long for the cores of haloes")
        return None
    masses, values = _joined(boxes, "log10_masses"), _joined(boxes, "concentrations")
    filled = _filled_bins(masses, lowest, LOG10_MASS)
    limit = f"{resolution.PROFILE_PARTICLES} particles, and the inner radius outside the softening length"
    scope = f"below 10^{lowest:.2f} Msun/h" if filled else f"as too few haloes reach 10^{lowest:.2f} Msun/h"
    notes.append(f"c(M) is left out {scope} ({limit})")
    if not filled:
        return None
    return MassTable(*(np.array([np.median(column[rows]) for rows in filled]) for column in (masses, values)))


def _dispersion(boxes: Sequence[Counts]) -> MassTable | None:
    masses, values = _joined(boxes, "log10_masses"), _joined(boxes, "dispersions")
    lowest = max(
        max(one.lowest_mass, math.log10(resolution.MASS_PARTICLES * one.particle_mass)) for one in boxes
    )
    filled = _filled_bins(masses, MASS_EDGES[lowest <= MASS_EDGES].min(initial=math.inf), MASS_EDGES)
    mass, variance = (
        np.array([column[rows].mean() for rows in filled]) for column in (10**masses, values**2)
    )
    return MassTable(np.log10(mass), np.sqrt(variance)) if filled and (variance > 0).all() else None


def _xi_hm(boxes: Sequence[Counts], binning: Binning, notes: list[str]) -> CorrelationTable | None:
    pairs, even = np.sum([counts.matter for counts in boxes], axis=0)
    rows = (
        np.sum([np.rint(10**binning.densities * counts.box.volume) for counts in boxes], axis=0)
        >= FEWEST_HALOES
    )
    rows &= np.isfinite(pairs).any(axis=1)
    xi = np.where(pairs[rows] >= _FEWEST_PAIRS, pairs[rows] / even[rows] - 1, np.nan)
    if not rows.any() or (bins := measured_bins(xi, binning.edges)) is None:
        notes.append(
            f"xi_hm is left out: no sample has {FEWEST_HALOES} resolved haloes, with particles around them"
        )
        return None
    (edges, values), densities = bins, binning.densities[rows]
    notes.append(
        f"xi_hm is left out beyond log10 n_h = {densities[0]:g} to {densities[-1]:g} (unresolved haloes, "
        f"or under {FEWEST_HALOES}), and beyond {edges[0]:.3g} to {edges[-1]:.3g} Mpc/h (inside "
        f"{resolution.SEPARATION_SOFTENINGS:g} softening lengths, past a fifth of the box, or too few pairs)"
    )
    return CorrelationTable(densities, shell_radii(edges), values, edges)


def _pair_tables(boxes: Sequence[Counts], notes: list[str]) -> dict[str, Any]:
    sums, size = np.sum([counts.pairs for counts in boxes], axis=0), min(counts.box.size for counts in boxes)
    volumes = [counts.box.volume for counts in boxes]
    dispersion, xi_hh = _dispersion(boxes), xi_hh_table(sums, size)
    # The velocities' training needs both.
    moments = dispersion and moment_table(sums, size)
    if xi_hh is None:
        notes.append("xi_hh and the pairwise velocities are left out: too few haloes are resolved")
    elif moments is None:
        notes.append(
            f"the pairwise velocities are left out: they need the dispersions of {FEWEST_HALOES} haloes"
        )
    multipoles = halo_multipole_table(np.average([counts.multipoles for counts in boxes], 0, volumes))
    return {
        "xi_hh": xi_hh,
        "velocity_moments": moments,
        "dispersion": dispersion,
        "halo_multipoles": multipoles,
    }


def _power(boxes: Sequence[Counts]) -> PowerTable | None:
    modes, k, power = np.sum([counts.power for counts in boxes], axis=0)
    kept = power > 0
    return PowerTable(k[kept] / modes[kept], power[kept] / modes[kept]) if kept.any() else None


def _mocks(boxes: Sequence[Counts]) -> dict[str, GalaxyMock]:
    names = [name for name in boxes[0].mocks if all(name in counts.mocks for counts in boxes)]
    means = {name: np.mean([counts.mocks[name] for counts in boxes], axis=0) for name in names}
    return {name: mock for name, mean in means.items() if (mock := mock_table(name, mean, boxes[0].box))}


def pooled(name: str, boxes: Sequence[Counts], binning: Binning, role: Role) -> tuple[Simulation, list[str]]:
    """The simulation, and a sentence for each thing that was left out."""
    if not boxes or (cosmology := boxes[0].box.cosmology) is None:
        raise ValueError(f"{name} needs a box that gives its cosmological parameters")
    first, notes = boxes[0], list[str]()
    if any(counts.box.cosmology != cosmology or abs(counts.box.z - first.box.z) > 1e-3 for counts in boxes):
        raise ValueError(f"the boxes of {name} differ in their parameters or redshift")
    phases = sorted(counts.box.phases for counts in boxes if counts.box.phases)
    if len(set(phases)) < len(phases):
        raise ValueError(f"two boxes of {name} have the same phases, and would count twice")
    # The bins of the power and the depth of the mocks' w_p depend on the size of the box.
    alike = [counts for counts in boxes if math.isclose(counts.box.size, first.box.size, rel_tol=1e-4)]
    simulation = Simulation(
        name,
        cosmology,
        first.box.z,
        sum(counts.box.volume for counts in boxes),
        _cumulative(boxes, notes),
        _median_concentration(boxes, notes)
        if all(counts.concentrations is not None for counts in boxes)
        else None,
        _xi_hm(boxes, binning, notes),
        role,
        "; ".join(phases),
        first.definition,
        max(counts.particle_mass for counts in boxes),
        first.box.suite,
        power=_power(alike),
        galaxies=_mocks(alike),
        box_size=min(counts.box.size for counts in boxes),
        **_pair_tables(boxes, notes),
    )
    return simulation, notes


def measure_haloes(
    name: str,
    realisations: Iterable[tuple[Snapshot, HaloCatalogue]],
    binning: Binning = DEFAULT_BINNING,
    role: Role = "train",
    progress: bool = False,
) -> tuple[Simulation, list[str]]:
    """Pool boxes of one cosmology and redshift into one simulation of a training set.

    Parameters
    ----------
    name
        A label for messages and plots.
    realisations
        The boxes. Each snapshot's box must give its `cosmology` and `softening`. With a generator,
        one snapshot at a time is in memory. The catalogue sets the definition of the haloes.
    binning
        What to measure.
    role
        "train" or "test".
    progress
        Show a progress bar.

    Returns
    -------
    simulation : Simulation
        The measured tables.
    left_out : list of str
        A sentence for each thing that was left out.
    """
    boxes = []
    for snapshot, haloes in tqdm(realisations, name, unit="box", leave=False, disable=not progress):
        boxes += count_box(snapshot, [haloes], binning)
        del snapshot
    return pooled(name, boxes, binning, role)
