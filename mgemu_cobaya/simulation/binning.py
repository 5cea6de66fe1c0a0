"""The bins of a training set."""

import math
from dataclasses import dataclass

import numpy as np

from mgemu_cobaya.numerics.arrays import Array, within

R_EDGES = 10 ** (-1.3 + 0.075 * np.arange(45))  # Mpc/h
MASS_EDGES = np.round(np.arange(9, 16.01, 0.05), 2)
FARTHEST = 1 / 5  # of the box
FEWEST_HALOES = 10  # behind any value


@dataclass(frozen=True)
class Binning:
    """The bins of xi_hm, and the fit of the concentration. Other tables always have the shipped runs' bins.

    Attributes
    ----------
    log10_densities
        Of the halo samples of xi_hm, in (h/Mpc)^3.
    r_range, r_bins
        The logarithmic bins of xi_hm, in Mpc/h.
    inner_radius
        Where the NFW fit starts, in units of R200c.
    """

    log10_densities: tuple[float, ...] = tuple(np.arange(-6.5, -1.4, 0.25).tolist())
    r_range: tuple[float, float] = (10**-1.3, 100.0)
    r_bins: int = R_EDGES.size - 1
    inner_radius: float = 0.05

    def __post_init__(self) -> None:
        within("log10_densities", self.log10_densities, -10, -0.5)
        if not (0 < self.r_range[0] < self.r_range[1] < math.inf and 0 < self.r_bins <= 1000):
            raise ValueError("the bins of xi_hm need 0 < smallest < largest radius, and 1 to 1000 bins")

    @property
    def edges(self) -> Array:
        return np.geomspace(*self.r_range, self.r_bins + 1)

    @property
    def densities(self) -> Array:
        return np.unique(self.log10_densities)


DEFAULT_BINNING = Binning()


def shell_volumes(edges: Array) -> Array:
    return 4 * math.pi / 3 * np.diff(edges**3)


def shell_radii(edges: Array) -> Array:
    """The mean radius of each shell's volume."""
    return 0.75 * np.diff(edges**4) / np.diff(edges**3)


def padded(values: Array, size: int) -> Array:
    """With NaN for what was not measured, to this `size` of the last axis. Boxes can then be added."""
    return np.concatenate([values, np.full((*values.shape[:-1], size - values.shape[-1]), np.nan)], axis=-1)


def measured_bins(values: Array, edges: Array, smallest: float = 0.0) -> tuple[Array, Array] | None:
    """The edges and the values of the bins from `smallest` in which every row is known, if there are any."""
    known = np.isfinite(values).reshape(-1, edges.size - 1).all(axis=0) & (edges[:-1] >= smallest)
    if not known.any():
        return None
    last = np.flatnonzero(known)[-1] + 1
    first = np.flatnonzero(np.append(True, ~known[:last]))[-1]
    return edges[first : last + 1], values[..., first:last]
