"""Density trajectories: the initial density around a particle, in ever larger spheres.

Masses in this study are in Msun, without h, as in its paper.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.ndimage import map_coordinates
from scipy.special import spherical_jn
from tqdm import tqdm

from mgemu_cobaya.halos.growth import solve_growth
from mgemu_cobaya.numerics.arrays import Array
from mgemu_cobaya.simulation.mesh import Field, density_contrast, modes, squared_modes
from mgemu_cobaya.simulation.snapshot import Box, Snapshot

N_SCALES = 50
SMOOTHING_RANGE = (3e10, 1e15)
COLLAPSE_THRESHOLD = 1.686
_LATEST_START = 9.0  # a redshift


@dataclass(frozen=True, eq=False)
class Trajectories:
    """A random sample of the particles of the initial conditions.

    Attributes
    ----------
    masses
        The smoothing masses in Msun, shape (scale,).
    contrasts
        The smoothed density contrast at the initial time, shape (particle, scale).
    positions, ids
        Of the sampled particles.
    all_ids
        Of every particle, sorted. Each later snapshot must hold the same.
    """

    box: Box
    masses: Array
    contrasts: Field
    positions: Field
    ids: NDArray[np.integer]
    all_ids: NDArray[np.integer]

    def growth_to(self, z: float) -> float:
        """The GR linear growth from the initial time to z."""
        start, end = solve_growth(self.box.background, 1.0, [self.box.z, z])[0]
        return float(end / start)


def smoothing_masses(initial: Snapshot) -> Array:
    """The paper's 50 masses, held to spheres of at least one particle and at most half the box across."""
    box = initial.box
    largest = box.background.matter_density * 4 * math.pi / 3 * (box.size / 2) ** 3
    return np.geomspace(
        max(SMOOTHING_RANGE[0], initial.particle_mass / box.h),
        min(SMOOTHING_RANGE[1], largest / box.h),
        N_SCALES,
    )


def _mesh_origin(initial: Snapshot, n: int) -> Array:
    """Puts the sites of a lattice midway between the nodes. For a glass, any origin is as good.

    On a node, a particle gives the same weight to a neighbour whichever way it has moved.
    """
    cell = initial.box.size / n
    sample = np.random.default_rng(0).choice(initial.positions, 100_000)
    phase = np.angle(np.exp(2j * np.pi * sample.astype(float) / cell).mean(axis=0))
    return cell * (phase / (2 * np.pi) + 0.5)


def smoothed_contrasts(
    initial: Snapshot, at: Field, masses: Array, nearest: bool = False, progress: bool = False
) -> Field:
    """The contrast in top hats of these masses (Msun) around the positions `at`: shape (position, mass).

    The mesh has one node for each particle. `nearest` assigns and reads by nearest grid point,
    in place of cloud-in-cell.
    """
    box, n = initial.box, round(len(initial) ** (1 / 3))
    origin = _mesh_origin(initial, n)
    transform = fft.rfftn(density_contrast(initial.positions, box.size, n, origin, nearest))
    if not nearest:
        for along in modes(n):  # Assigning and reading would each smooth the field further.
            transform /= np.sinc(along / n).astype(np.float32) ** 4
    squared = squared_modes(n)
    k = 2 * np.pi / box.size * np.sqrt(np.arange(1, squared.max() + 1))
    nodes = ((at - origin) * (n / box.size)).T
    contrasts = np.empty((len(at), masses.size), np.float32)
    radii = box.background.lagrangian_radius(np.log10(masses * box.h))
    for column, radius in enumerate(tqdm(radii, "trajectories", unit="scale", disable=not progress)):
        window = np.append(1, 3 * spherical_jn(1, k * radius) / (k * radius)).astype(np.float32)
        field = fft.irfft(fft.ifftn(transform * window[squared], axes=(0, 1), overwrite_x=True), n)
        contrasts[:, column] = map_coordinates(field, nodes, order=0 if nearest else 1, mode="grid-wrap")
        del field  # half a gigabyte at 512^3
    return contrasts


def sample_trajectories(
    initial: Snapshot, count: int, seed: int, nearest: bool = False, progress: bool = False
) -> Trajectories:
    """The trajectories of `count` random particles, or of all if there are fewer."""
    if initial.ids is None:
        raise ValueError("the initial conditions need particle IDs")
    if initial.box.z < _LATEST_START:
        raise ValueError(
            f"the initial conditions are at z = {initial.box.z:g}: give the run's first snapshot"
        )
    rows = np.sort(np.random.default_rng(seed).choice(len(initial), min(count, len(initial)), replace=False))
    masses, positions = smoothing_masses(initial), initial.positions[rows]
    contrasts = smoothed_contrasts(initial, positions, masses, nearest, progress)
    all_ids = np.sort(initial.ids)
    if (repeated := all_ids[1:] == all_ids[:-1]).any():
        raise ValueError(f"the particle ID {all_ids[repeated.argmax()]} repeats in the initial conditions")
    return Trajectories(initial.box, masses, contrasts, positions, initial.ids[rows], all_ids)
