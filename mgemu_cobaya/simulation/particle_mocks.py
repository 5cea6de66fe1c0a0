"""The tests in a training set: multipoles of haloes, and mocks whose satellites are the haloes' particles."""

import math
from dataclasses import asdict

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import PchipInterpolator

from mgemu_cobaya.galaxies.occupation import Zheng07
from mgemu_cobaya.halos.measured import BinnedTable, GalaxyMock, MultipoleTable
from mgemu_cobaya.numerics.arrays import Array
from mgemu_cobaya.simulation.binning import FARTHEST, R_EDGES, measured_bins, padded, shell_volumes
from mgemu_cobaya.simulation.matter_around import Matter
from mgemu_cobaya.simulation.pair_counts import LEGENDRE, auto_pairs
from mgemu_cobaya.simulation.resolution import SEPARATION_SOFTENINGS, softening_of
from mgemu_cobaya.simulation.snapshot import Box, HaloCatalogue
from mgemu_cobaya.simulation.spheres import FEWEST_PARTICLES

# Each occupation, and log10 of the lightest halo that may hold a galaxy.
MOCKS = {
    "lrg": (Zheng07(12.9, 0.3, 13.9, 0.7, 1.1), 12.5),
    "lowz": (Zheng07(13.35, 0.55, 14.25, 0.6, 1.0), 12.5),
    "bright": (Zheng07(12.2, 0.2, 13.4, 1.0, 1.05), 11.7),
}
_HALO_DENSITIES = np.array([-3.5, -3.0])
_DRAWS = 3
_FEWEST = 30  # points in a sample
_FIRST_MULTIPOLE = 0.95  # Mpc/h
_SHELLS = R_EDGES.size - 1


def _pi_max(box: Box) -> float:
    return 80 * min(box.size / 512, 1)


def _per_point(box: Box, positions: NDArray, edges: Array, **options: float) -> Array:
    """Shape (term, bin): the volume that a point's neighbours would fill at their mean density."""
    pairs = auto_pairs(positions, box.size, edges, **options)[0, 1:].T  # type: ignore[arg-type]
    return pairs * 2 * box.volume / (len(positions) * (len(positions) - 1))


def _views(box: Box, positions: NDArray, velocities: NDArray) -> list[Array]:
    """In redshift space, along each of the three axes."""
    shift = np.array([0, 0, 1 / box.hubble_flow])
    return [np.roll(positions, axis, 1) + shift * np.roll(velocities, axis, 1) for axis in range(3)]


def _multipoles(box: Box, views: list[Array]) -> Array:
    edges = R_EDGES[FARTHEST * box.size > R_EDGES]
    volumes = np.mean([_per_point(box, view, edges, terms=LEGENDRE) for view in views], axis=0)
    return padded(volumes / shell_volumes(edges) * [[1], [5], [9]] - [[1], [0], [0]], _SHELLS)


def halo_multipoles(haloes: HaloCatalogue, ranked: NDArray[np.intp]) -> Array:
    """Shape (density, order, shell), with NaN for what the resolved haloes, `ranked`, cannot give."""
    box, values = haloes.box, np.full((_HALO_DENSITIES.size, LEGENDRE, _SHELLS), np.nan)
    for row, count in enumerate(np.rint(10**_HALO_DENSITIES * box.volume).astype(int)):
        if _FEWEST <= count <= ranked.size and haloes.velocities is not None:
            rows = ranked[:count]
            values[row] = _multipoles(box, _views(box, haloes.positions[rows], haloes.velocities[rows]))
    return values


def halo_multipole_table(values: Array) -> MultipoleTable | None:
    rows = np.isfinite(values[:, 0, 0])
    bins = measured_bins(values[rows], R_EDGES, _FIRST_MULTIPOLE) if rows.any() else None
    return bins and MultipoleTable(*bins, _HALO_DENSITIES[rows])


def _delta_sigma(box: Box, volumes: Array) -> Array:
    """Averaged over each annulus, by projecting thin shells of the mean `volumes` around a galaxy."""
    edges = R_EDGES[np.isfinite(volumes)]
    excess = np.cumsum(volumes[: edges.size]) - 4 * math.pi / 3 * edges**3
    ln_r = np.linspace(np.log(edges[0]), np.log(edges[-1]), 40 * (edges.size - 1) + 1)
    shells = np.diff(np.sinh(PchipInterpolator(np.log(edges), np.arcsinh(excess / 1e-3))(ln_r))) * 1e-3
    radii = np.geomspace(R_EDGES[:-1], R_EDGES[1:], 9, axis=1)
    ratio = np.minimum(radii[..., None] / np.exp((ln_r[1:] + ln_r[:-1]) / 2), 1)
    cylinder = excess[0] + (1 - np.sqrt(1 - ratio**2)) @ shells
    total = 2 * np.trapezoid(cylinder, np.log(radii)) - (cylinder[:, -1] - cylinder[:, 0])
    values = total / (math.pi * np.diff(R_EDGES**2)) * box.background.matter_density / 1e12
    return np.where(radii[:, 4] < box.size / 12, values, np.nan)  # Beyond, the missing shells would matter.


def _statistics(matter: Matter, positions: NDArray, velocities: NDArray, satellites: int) -> Array:
    box, count = matter.snapshot.box, len(positions)
    views, depth = _views(box, positions, velocities), _pi_max(box)
    edges, across = R_EDGES[FARTHEST * box.size > R_EDGES], R_EDGES[0.75 * depth > R_EDGES]
    xi = _per_point(box, positions, edges) / shell_volumes(edges) - 1
    columns = np.mean([_per_point(box, view, across, depth=depth) for view in views], axis=0)
    wp = columns / (math.pi * np.diff(across**2)) - 2 * depth
    (volumes,) = matter.volumes(positions, np.zeros(count), 1, R_EDGES)
    volumes[0] -= satellites * matter.snapshot.spacing**3  # Each is a particle, and has counted itself.
    rows = np.full(_SHELLS, count / box.volume), *padded(xi, _SHELLS), *padded(wp, _SHELLS)
    return np.array([*rows, _delta_sigma(box, volumes / count), *_multipoles(box, views)])


def mock_statistics(matter: Matter, haloes: HaloCatalogue) -> dict[str, Array]:
    """For each mock that the box resolves, rows of n_g, xi_gg, w_p, DeltaSigma, xi_0, xi_2 and xi_4."""
    snapshot, rng, results = matter.snapshot, np.random.default_rng(0), dict[str, Array]()
    if snapshot.velocities is None or haloes.velocities is None or not len(haloes):
        return results
    for name, (occupation, lightest) in MOCKS.items():
        if 10**lightest < FEWEST_PARTICLES * snapshot.particle_mass:
            continue
        centrals, satellites, _ = occupation.occupy(haloes.log10_masses)
        centrals = centrals * (haloes.log10_masses >= lightest)
        chances = satellites * snapshot.particle_mass / haloes.masses  # that a particle is a satellite
        if centrals.sum() < _FEWEST or not 0 < (share := _DRAWS * chances.max()) <= 1:
            continue
        (hosts, members), draws = matter.some_members(haloes, share), []
        for _ in range(_DRAWS):
            has_central = rng.random(len(haloes)) < centrals
            chosen = members[has_central[hosts] & (share * rng.random(hosts.size) < chances[hosts])]
            positions = np.concatenate([haloes.positions[has_central], snapshot.positions[chosen]])
            velocities = np.concatenate([haloes.velocities[has_central], snapshot.velocities[chosen]])
            draws.append(_statistics(matter, positions, velocities, chosen.size))
        results[name] = np.mean(draws, axis=0)
    return results


def mock_table(name: str, statistics: Array, box: Box) -> GalaxyMock | None:
    (occupation, lightest), smallest = MOCKS[name], SEPARATION_SOFTENINGS * softening_of(box)
    binned = [
        measured_bins(statistics[row], R_EDGES, start) for row, start in ((1, 0), (2, 0), (3, smallest))
    ]
    multipoles = measured_bins(statistics[4:], R_EDGES, _FIRST_MULTIPOLE)
    if multipoles is None or None in binned:
        return None
    xi, wp, delta_sigma = (BinnedTable(*bins) for bins in binned if bins)
    density = float(statistics[0, 0])
    return GalaxyMock(
        asdict(occupation), lightest, _pi_max(box), density, xi, wp, delta_sigma, MultipoleTable(*multipoles)
    )
