"""The regions of a jackknife: columns of a periodic box along z, the line of sight."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from mgemu_cobaya.numerics.arrays import Array

_PIXELS = 16  # along a side of one region


@dataclass(frozen=True)
class Regions:
    """A box cut into per_side^2 columns."""

    box_size: float
    per_side: int

    @property
    def count(self) -> int:
        return self.per_side**2

    def of(self, positions: NDArray, refinement: int = 1) -> NDArray[np.intp]:
        """The column of each position, when each is cut into refinement^2 narrower ones."""
        n = self.per_side * refinement
        x, y = np.floor(np.multiply(positions[:, :2].T, n / self.box_size, dtype=float)).astype(np.intp) % n
        return x * n + y

    def census(self, positions: NDArray) -> NDArray[np.intp]:
        return np.bincount(self.of(positions), minlength=self.count)

    def smoothed_census(self, positions: NDArray, radii: Array, window: Callable[[Array], Array]) -> Array:
        """Shape (region, radius): the census once each point is spread out, by `window(k radius)`."""
        n = self.per_side * _PIXELS
        transform = fft.rfft2(np.bincount(self.of(positions, _PIXELS), minlength=n * n).reshape(n, n))
        k = 2 * np.pi * n / self.box_size * np.hypot(fft.fftfreq(n)[:, None], fft.rfftfreq(n))
        blocks = (self.per_side, _PIXELS, self.per_side, _PIXELS)
        distinct, rows = np.unique(k, return_inverse=True)
        windows = window(np.maximum(np.outer(radii, distinct), 1e-3))
        maps = (fft.irfft2(transform * one[rows]) for one in windows)
        return np.stack([spread.reshape(blocks).sum(axis=(1, 3)).ravel() for spread in maps], axis=1)
