"""The particles inside circles around lenses, projected through the whole box."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import fft, sparse
from scipy.special import j1

from mgemu_cobaya.numerics.arrays import Array
from mgemu_cobaya.simulation.cells import as_rows, sort_into_cells
from mgemu_cobaya.simulation.pair_counts import neighbours
from mgemu_cobaya.simulation.regions import Regions

_PIXELS = 2048  # along a side of the map
_FEWEST_PIXELS = 16  # in the radius of a circle that the map measures
_PARTICLES_IN_A_COLUMN = 16
_COUNTED_PAIRS = 2e8  # take as long to count as the map takes to make


def disc_window(x: Array) -> Array:
    return 2 * j1(x) / x


def _clouds(positions: NDArray, labels: NDArray, kinds: int, size: float) -> sparse.coo_array:
    """Shape (kind, pixel): the cloud-in-cell weights of each kind of point."""
    corners, beyond = np.divmod(positions[:, :2].T.astype(float) * (_PIXELS / size), 1)
    x, y = (corners.astype(int)[:, None] + [[0], [1]]) % _PIXELS
    along_x, along_y = np.stack([1 - beyond, beyond], axis=1)
    pixels, weights = x[:, None] * _PIXELS + y, along_x[:, None] * along_y
    return sparse.coo_array((weights.ravel(), (np.tile(labels, 4), pixels.ravel())), (kinds, _PIXELS**2))


def _from_a_map(lenses: NDArray, particles: NDArray, radii: Array, regions: Regions) -> Array:
    """Convolves the particles with each circle, and reads the result at the lenses."""
    size = regions.box_size
    surface = _clouds(particles, np.zeros(len(particles), int), 1, size).toarray().reshape(_PIXELS, _PIXELS)
    x, y = fft.fftfreq(_PIXELS)[:, None], fft.rfftfreq(_PIXELS)
    # Both clouds' windows are divided out. The mean is added back at the end, in double precision.
    transform = (fft.rfft2(surface - surface.mean()) / (np.sinc(x) * np.sinc(y)) ** 4).astype(np.complex64)
    k = np.maximum(2 * np.pi * _PIXELS / size * np.hypot(y[:, None], y), 1e-9)  # of one quadrant
    mirrored = np.rint(np.abs(x[:, 0]) * _PIXELS).astype(int)
    readers = _clouds(lenses, regions.of(lenses), regions.count, size).tocsc()
    excess = [
        readers @ fft.irfft2(transform * disc_window(k * radius).astype(np.float32)[mirrored]).ravel()
        for radius in radii
    ]
    mean = np.transpose(excess) + surface.mean() * regions.census(lenses)[:, None]
    return mean * math.pi * (radii * _PIXELS / size) ** 2


def projected_counts(lenses: NDArray, particles: NDArray, radii: Array, regions: Regions) -> Array:
    """Shape (region of the lens, radius). Small circles are counted, and large ones come from a map."""
    size = regions.box_size
    affordable = math.sqrt(_COUNTED_PAIRS / (math.pi * len(lenses) * len(particles)))
    small = radii <= size * max(_FEWEST_PIXELS / _PIXELS, affordable)
    counts = np.empty((regions.count, radii.size))
    if small.any():
        first, second = (points * np.array([1, 1, 0], np.float32) for points in (lenses, particles))
        width = max(radii[small][-1] / 4, size / math.sqrt(len(particles) / _PARTICLES_IN_A_COLUMN))
        cells = sort_into_cells(as_rows(second), size, width, height=size)
        counts[:, small] = neighbours(first, regions.of(lenses), regions.count, cells, radii[small]).cumsum(1)
    if not small.all():
        counts[:, ~small] = _from_a_map(lenses, particles, radii[~small], regions)
    return counts
