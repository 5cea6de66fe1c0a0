"""The particles of a snapshot, arranged to be counted around haloes and galaxies."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mgemu_cobaya.numerics.arrays import Array
from mgemu_cobaya.simulation.binning import FARTHEST, padded
from mgemu_cobaya.simulation.cells import Cells, as_rows
from mgemu_cobaya.simulation.device import to_host
from mgemu_cobaya.simulation.pair_counts import cells_for, neighbours
from mgemu_cobaya.simulation.snapshot import HaloCatalogue, Snapshot
from mgemu_cobaya.simulation.spheres import members_of

_PLENTY = 2**20  # particles: far shells need no more
_NEAR, _MIDDLE, _MIDDLE_SHARE = 3.4, 20.0, 1 / 16  # radii in particle spacings


class Matter:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot

    def _sample(self, share: float, seed: int) -> NDArray[np.intp]:
        """Each row with the chance `share`."""
        count = len(self.snapshot)
        gaps = np.random.default_rng(seed).geometric(share, int(share * count + 6 * math.sqrt(count)))
        rows = np.cumsum(gaps) - 1
        return rows[rows < count]

    @cached_property
    def _tiers(self) -> list[tuple[float, Cells]]:
        """Wider shells hold more particles, so they count a smaller random share of them."""
        snapshot, tiers = self.snapshot, list[tuple[float, Cells]]()
        size, far_share = snapshot.box.size, min(_PLENTY / len(snapshot), 1)
        radii = np.minimum([_NEAR * snapshot.spacing, _MIDDLE * snapshot.spacing, size], FARTHEST * size)
        for radius, share in zip(radii, (1, max(far_share, _MIDDLE_SHARE), far_share), strict=True):
            positions = snapshot.positions if share == 1 else snapshot.positions[self._sample(share, 0)]
            tiers.append((radius, cells_for(as_rows(positions), size, radius)))
        return tiers

    def volumes(self, positions: NDArray, labels: NDArray, kinds: int, edges: Array) -> Array:
        """Shape (kind, edge): the volume that the particles in each bin around the points would fill at the
        mean density. The first bin is inside the first edge, and those that the box cannot hold are NaN."""
        volumes = np.empty((kinds, 0))
        for radius, cells in self._tiers:
            if (inside := edges[edges <= radius]).size > volumes.shape[1]:
                counts = neighbours(positions, labels, kinds, cells, inside)[:, volumes.shape[1] :]
                volumes = np.hstack([volumes, counts * cells.size**3 / len(cells.order)])
        return padded(volumes, edges.size)

    def inside(self, haloes: HaloCatalogue, rows: NDArray) -> list[NDArray[np.intp]]:
        """For each of these haloes, the rows of the particles within R200c."""
        cells = self._tiers[0][1]
        lengths, members = members_of(cells, _spheres(haloes, rows), None)
        return np.split(to_host(cells.order[members]), np.cumsum(to_host(lengths))[:-1])

    def some_members(self, haloes: HaloCatalogue, share: float) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """A random share of the particles that orbit within R200c: their haloes, and their own rows."""
        snapshot, rows = self.snapshot, self._sample(share, 1)
        assert snapshot.velocities is not None
        points = as_rows(snapshot.positions[rows], snapshot.velocities[rows])
        cells = cells_for(points, snapshot.box.size, snapshot.spacing)
        lengths, members = members_of(
            cells, _spheres(haloes, np.arange(len(haloes))), haloes.box.circular_speed
        )
        return np.repeat(np.arange(len(haloes)), to_host(lengths)), rows[to_host(cells.order[members])]


def _spheres(haloes: HaloCatalogue, rows: NDArray) -> NDArray:
    velocities = np.zeros((rows.size, 3)) if haloes.velocities is None else haloes.velocities[rows]
    return as_rows(haloes.positions[rows], velocities, haloes.radii[rows])
