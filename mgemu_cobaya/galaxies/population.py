"""The densities of galaxies, and of their pairs, that an occupation puts into the haloes of each mass."""

import math
from dataclasses import dataclass

import numpy as np

from mgemu_cobaya.cosmology import OutsideDomainError
from mgemu_cobaya.galaxies.layout import Quadrature
from mgemu_cobaya.galaxies.occupation import OCCUPATIONS, Occupancy, Occupation
from mgemu_cobaya.galaxies.onset import satellite_moments
from mgemu_cobaya.numerics.arrays import Array

_BUILT_IN = frozenset(OCCUPATIONS.values())  # Their domains keep them valid, so they skip the check.
_QUIET, _LOUD = 0.005, 0.008  # From 0.007, the coarse sampling could move xi_gg by 0.1%.
_FEW = 0.01
_FEWEST_GALAXIES = 1e-100  # per (Mpc/h)^3: its square must not underflow


@dataclass(slots=True)
class Population:
    """Number densities in (h/Mpc)^3, as weights on the nodes of a `Layout`.

    Attributes
    ----------
    pairs
        Shape (2, coarse nodes): of central-satellite pairs, then of ordered pairs of satellites.
    galaxies, hosted
        Shapes (2, coarse nodes) and (2, pair nodes): of centrals, then of satellites.
    fine_pairs
        Shape (2, fine nodes): the share of pairs that needs the fine sampling, if any. `pairs` has the rest.
    number_density, satellite_fraction, unsimulated_pair_share, unsimulated_mass_share
        As in `Galaxies`.
    """

    pairs: Array
    galaxies: Array
    hosted: Array
    fine_pairs: Array | None
    number_density: float
    satellite_fraction: float
    unsimulated_pair_share: float
    unsimulated_mass_share: float


def populate(occupation: Occupation, quadrature: Quadrature, halo_density: Array) -> Population:
    """`halo_density` is that of the haloes in each of the quadrature's cells."""
    occupancy = occupation.occupy(quadrature.log10_mass)
    if type(occupation) not in _BUILT_IN:
        _check_occupancy(occupancy, occupation)
    onset = getattr(occupation, "satellite_onset", (0.0, 1.0))

    has_central, with_central, without_central = occupancy
    centrals = halo_density * has_central
    satellites, paired = satellite_moments(centrals, with_central, quadrature, *onset)
    # The first two rows are the galaxies and the last two the pairs. If all satellites have a central,
    # one row serves both.
    if without_central is None:
        densities = np.array((centrals, satellites, paired))
    else:
        orphans = satellite_moments(halo_density - centrals, without_central, quadrature, *onset)
        densities = np.array((centrals, satellites + orphans[0], satellites, paired + orphans[1]))

    projected = np.matvec(quadrature.projection, densities)
    # Each is the total, its unsimulated part, those two weighted by the halo's mass, and the waves.
    sums = projected[:, quadrature.sums].tolist()
    cen, sat, cen_sat, sat_sat = sums[0], sums[1], sums[-2], sums[-1]
    number_density, pairs = cen[0] + sat[0], 2 * cen_sat[0] + sat_sat[0]
    if not _FEWEST_GALAXIES < number_density < math.inf:
        if 0 <= number_density <= _FEWEST_GALAXIES:
            raise OutsideDomainError("the occupation puts no galaxies into the haloes")
        raise ValueError(f"the occupation gives a galaxy density of {number_density:g}: check its parameters")
    # Pairs of satellites ring less, and count only where there are few others.
    ringing = math.hypot(*cen_sat[4:]) + _FEW * math.hypot(*sat_sat[4:])
    fine_share = _fine_share(ringing, cen_sat[0] + _FEW * sat_sat[0])
    coarse_pairs, fine_pairs = projected[-2:, quadrature.coarse], None
    if fine_share:
        coarse_pairs = (1 - fine_share) * coarse_pairs
        fine_pairs = fine_share * np.matvec(quadrature.to_fine_nodes, densities[-2:])
    return Population(
        coarse_pairs,
        projected[:2, quadrature.coarse],
        projected[:2, quadrature.pairs],
        fine_pairs,
        number_density,
        sat[0] / number_density,
        (2 * cen_sat[1] + sat_sat[1]) / pairs if pairs else 0.0,
        (cen[3] + sat[3]) / (cen[2] + sat[2]),
    )


def _fine_share(ringing: float, pairs: float) -> float:
    """It rises smoothly with the pairs' ringing, so that predictions and their derivatives have no jump."""
    if ringing <= _QUIET * pairs:
        return 0.0
    x = min((ringing / pairs - _QUIET) / (_LOUD - _QUIET), 1.0)
    return x * x * (3 - 2 * x)


def _check_occupancy(occupancy: Occupancy, occupation: Occupation) -> None:
    for name, values, largest in zip(Occupancy._fields, occupancy, (1.0, 1e30, 1e30), strict=True):
        if values is not None and not (np.min(values) >= 0 and np.max(values) <= largest):
            raise ValueError(f"{occupation} gives {name} that are NaN, negative or over {largest:g}")
