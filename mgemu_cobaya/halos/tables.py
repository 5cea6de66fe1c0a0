"""Everything that the halo model needs to know of one cosmology at one redshift."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from mgemu_cobaya.cosmology import Cosmology
from mgemu_cobaya.halos.abundance import Abundance
from mgemu_cobaya.halos.clustering import CLOSE_GRID, R_GRID, HaloClustering
from mgemu_cobaya.halos.matter import MatterTables
from mgemu_cobaya.halos.pairs import PAIRS
from mgemu_cobaya.halos.profiles import INNER, OUTER
from mgemu_cobaya.halos.velocities import HaloVelocities
from mgemu_cobaya.numerics.arrays import Array, within
from mgemu_cobaya.numerics.grids import (
    K_GRID,
    LOG10_MASS,
    MASS_GRID,
    checked_ln_k,
    checked_log10_mass,
    gauss_legendre,
)
from mgemu_cobaya.numerics.hankel import checked_radii, correlation_spline

_INNER_FROM_OUTER = OUTER.spline_matrix(INNER.x).T


@dataclass(frozen=True, eq=False)
class HaloTables:
    """Halo properties, from the emulator or from a simulation.

    Masses are log10 of M200c in Msun/h, from 9 to 16; lengths are comoving Mpc/h. Functions of both
    return shape (mass, r) or (mass, k).

    Attributes
    ----------
    concentrations
        c200c on `LOG10_MASS`.
    shape_model
        Makes `shape` when it is first needed. Galaxy clustering does without it.
    simulated_log10_mass
        The masses that simulations cover. Beyond them the tables are a physical continuation.
    velocity_model
        Makes `velocities` from these tables, when they are first needed.
    """

    matter: MatterTables
    abundance: Abundance
    clustering: HaloClustering
    concentrations: Array
    shape_model: Callable[[], Array]
    simulated_log10_mass: tuple[float, float] = (LOG10_MASS[0], LOG10_MASS[-1])
    velocity_model: Callable[["HaloTables"], HaloVelocities] | None = None

    @cached_property
    def shape(self) -> Array:
        """Shape (`LOG10_MASS`, `OUTER.x`): the halo's own part of xi_hm, over an uncut NFW profile."""
        return self.shape_model()

    def with_shape(self, shape: Array) -> "HaloTables":
        """A copy with another `shape`."""
        return replace(self, shape_model=partial(np.asarray, shape))

    @cached_property
    def velocities(self) -> HaloVelocities:
        """How haloes move, and the matter inside them."""
        if self.velocity_model is None:
            raise ValueError("these halo tables have no velocities: take them from a HaloEmulator")
        return self.velocity_model(self)

    @property
    def cosmology(self) -> Cosmology:
        """That of the tables. With massive neutrinos it describes the cold matter."""
        return self.matter.cosmology

    @property
    def z(self) -> float:
        """The redshift of the tables."""
        return self.matter.z

    def cumulative_abundance(self, log10_mass: ArrayLike) -> Array:
        """The number density of haloes above a mass.

        Parameters
        ----------
        log10_mass
            log10 of M200c in Msun/h, from 9 to 16, of any shape.

        Returns
        -------
        ndarray
            n(>M) in comoving (h/Mpc)^3, in the shape of `log10_mass`.
        """
        return np.exp(_at_mass(self.abundance.ln_cumulative, log10_mass))

    def mass_function(self, log10_mass: ArrayLike) -> Array:
        """The number density of haloes per decade of mass.

        Parameters
        ----------
        log10_mass
            log10 of M200c in Msun/h, from 9 to 16, of any shape.

        Returns
        -------
        ndarray
            dn/dlog10M in comoving (h/Mpc)^3, in the shape of `log10_mass`.
        """
        return np.exp(_at_mass(self.abundance.ln_mass_function, log10_mass))

    def concentration(self, log10_mass: ArrayLike) -> Array:
        """The NFW concentration, which is R200c over the scale radius.

        Parameters
        ----------
        log10_mass
            log10 of M200c in Msun/h, from 9 to 16, of any shape.

        Returns
        -------
        ndarray
            c200c, in the shape of `log10_mass`.
        """
        return _at_mass(self.concentrations, log10_mass)

    def radius(self, log10_mass: ArrayLike) -> Array:
        """The radius within which the mean density is 200 times the critical one.

        Parameters
        ----------
        log10_mass
            log10 of M200c in Msun/h, from 9 to 16, of any shape.

        Returns
        -------
        ndarray
            R200c in comoving Mpc/h, in the shape of `log10_mass`.
        """
        return self.cosmology.halo_radius(checked_log10_mass(log10_mass), self.z)

    def bias(self, log10_mass: ArrayLike, k: ArrayLike | None = None) -> Array:
        """The linear bias of haloes of one mass.

        Parameters
        ----------
        log10_mass
            log10 of M200c in Msun/h, from 9 to 16, of any shape.
        k
            Comoving wavenumbers in h/Mpc. By default, the largest scales.

        Returns
        -------
        ndarray
            Shape (log10_mass, k), or without `k` that of `log10_mass`.
        """
        table = self.clustering.linear_bias.T
        at_k = table[0] if k is None else K_GRID.interpolate(table, checked_ln_k(k))
        return np.inner(self._mass_factors(log10_mass), at_k)

    def profile(self, r: ArrayLike, log10_mass: ArrayLike) -> Array:
        """The mean density around a halo, cut at R200c and of unit integral.

        Parameters
        ----------
        r
            Positive comoving radii in Mpc/h, of any shape.
        log10_mass
            log10 of M200c in Msun/h, from 9 to 16, of any shape.

        Returns
        -------
        ndarray
            u(r|M) in (h/Mpc)^3, shape (log10_mass, r).
        """
        radii = within("r", r, 1e-12, math.inf)
        radius = self.radius(np.ravel(log10_mass))[:, None]
        values = INNER.evaluate(_at_mass(self.inner_profiles, np.ravel(log10_mass)), radii.ravel() / radius)
        return _shaped(values / radius**3, log10_mass, r)

    def profile_fourier(self, k: ArrayLike, log10_mass: ArrayLike) -> Array:
        """The Fourier transform of `profile`, which tends to 1 on large scales.

        Parameters
        ----------
        k
            Comoving wavenumbers in h/Mpc, of any shape.
        log10_mass
            log10 of M200c in Msun/h, from 9 to 16, of any shape.

        Returns
        -------
        ndarray
            u(k|M), shape (log10_mass, k).
        """
        kr = np.outer(self.radius(log10_mass), np.exp(checked_ln_k(k)))
        return _shaped(
            INNER.transform(_at_mass(self.inner_profiles, np.ravel(log10_mass)), kr), log10_mass, k
        )

    def xi_hm(self, r: ArrayLike, log10_mass: ArrayLike) -> Array:
        """The correlation function of haloes of one mass with matter.

        Parameters
        ----------
        r
            Comoving separations in Mpc/h, from 0.01 to 300, of any shape.
        log10_mass
            log10 of M200c in Msun/h, from 9 to 16, of any shape.

        Returns
        -------
        ndarray
            Shape (log10_mass, r).
        """
        masses = np.ravel(log10_mass)
        radius = self.radius(masses)[:, None]
        own = OUTER.evaluate(_at_mass(self.outer_profiles(), masses), checked_radii("r", r).ravel() / radius)
        return _shaped(own * self.overdensity_scale, log10_mass, r) + self.xi_hm_two_halo(r, log10_mass)

    def xi_hm_two_halo(self, r: ArrayLike, log10_mass: ArrayLike) -> Array:
        """The part of `xi_hm` that is not the halo's own profile."""
        rows = correlation_spline()(np.log(checked_radii("r", r)))
        return np.inner(self._mass_factors(log10_mass), rows @ self.clustering.power_hm.T)

    def power_hm(self, k: ArrayLike, log10_mass: ArrayLike) -> Array:
        """The Fourier transform of `xi_hm`.

        Parameters
        ----------
        k
            Comoving wavenumbers in h/Mpc, of any shape.
        log10_mass
            log10 of M200c in Msun/h, from 9 to 16, of any shape.

        Returns
        -------
        ndarray
            P_hm(k|M) in (Mpc/h)^3, shape (log10_mass, k).
        """
        masses, ln_k = np.ravel(log10_mass), checked_ln_k(k).ravel()
        own = OUTER.transform(
            _at_mass(self.outer_profiles(), masses), np.outer(self.radius(masses), np.exp(ln_k))
        )
        own *= (10.0**masses / self.cosmology.matter_density)[:, None]
        shared = K_GRID.interpolate(self.clustering.power_hm.T, ln_k)
        return _shaped(own + self._mass_factors(masses) @ shared.T, log10_mass, k)

    def xi_hm_above(self, r: ArrayLike, log10_density: ArrayLike) -> Array:
        """xi_hm of the most massive haloes, down to a number density (Eq. 46 of Ruan et al.).

        Parameters
        ----------
        r
            Comoving separations in Mpc/h, from 0.01 to 300, of any shape.
        log10_density
            log10 of the haloes' number density in (h/Mpc)^3, of any shape.

        Returns
        -------
        ndarray
            Shape (log10_density, r).
        """
        rows = []
        for threshold in self.mass_at_density(log10_density).ravel():
            masses, weights = self.halos_above(threshold)
            rows.append(weights @ self.xi_hm(np.ravel(r), masses))
        return _shaped(np.array(rows), log10_density, r)

    def xi_hh_above(self, r: ArrayLike, log10_density: ArrayLike) -> Array:
        """The real-space correlation function of the most massive haloes, down to a number density.

        Parameters
        ----------
        r
            Comoving separations in Mpc/h, from 0.01 to 300, of any shape.
        log10_density
            log10 of the haloes' number density in (h/Mpc)^3, of any shape.

        Returns
        -------
        ndarray
            Shape (log10_density, r).
        """
        ln_r, clustering = np.log(checked_radii("r", r)).ravel(), self.clustering
        weights = np.array(
            [self.pair_node_weights(mass) for mass in self.mass_at_density(log10_density).ravel()]
        )
        at_nodes = clustering.mass_factors @ PAIRS.from_masses
        factors = weights @ at_nodes.T
        power = np.einsum("di,dj,ijk->dk", factors, factors, clustering.power_far)
        close = PAIRS.weights(weights, weights) @ clustering.close_pairs(at_nodes).T
        first, last = CLOSE_GRID.nodes[[0, -1]]
        xi = power @ correlation_spline()(ln_r.clip(min=first)).T
        xi += close @ CLOSE_GRID.matrix(ln_r.clip(first, last)).T * (ln_r <= last)
        return _shaped(np.maximum(xi, -1.0), log10_density, r)

    def pair_node_weights(self, log10_mass: float) -> Array:
        """`halos_above`, as weights on the nodes of `PAIRS`."""
        masses, weights = self.halos_above(log10_mass)
        return weights @ PAIRS.grid.matrix(masses)

    def mass_at_density(self, log10_density: ArrayLike) -> Array:
        """The mass above which haloes have a number density: the inverse of `cumulative_abundance`.

        Parameters
        ----------
        log10_density
            log10 of the haloes' number density in (h/Mpc)^3, of any shape.

        Returns
        -------
        ndarray
            log10 of M200c in Msun/h, in the shape of `log10_density`.
        """
        ln_cumulative = self.abundance.ln_cumulative
        # The grid must hold the haloes above the threshold, so the top 0.3 dex is kept in hand.
        ends = ln_cumulative[[-4, 0]] / math.log(10)
        target = within("log10_density", log10_density, *ends) * math.log(10)
        masses = np.interp(-target, -ln_cumulative, LOG10_MASS)
        for _ in range(2):  # Newton's method, from a start good to 0.001 dex
            found = MASS_GRID.interpolate(ln_cumulative, masses)
            slope = np.exp(MASS_GRID.interpolate(self.abundance.ln_mass_function, masses) - found)
            masses = masses + (found - target) / slope
        return np.clip(masses, LOG10_MASS[0], LOG10_MASS[-1])

    def halos_above(self, log10_mass: float) -> tuple[Array, Array]:
        """Masses, and weights that sum to 1, for averages over the haloes above a mass."""
        points, widths = gauss_legendre(48)
        masses = log10_mass + (LOG10_MASS[-1] - log10_mass) * points
        weights = widths * self.mass_function(masses)
        return masses, weights / weights.sum()

    @property
    def overdensity_scale(self) -> float:
        """M / (mean density x R200c^3), which turns a profile in units of the halo into xi_hm."""
        return 800 * math.pi / (3 * self.cosmology.omegam_at(self.z))

    def _mass_factors(self, log10_mass: ArrayLike) -> Array:
        return _at_mass(self.clustering.mass_factors.T, log10_mass)

    def outer_profiles(self, rows: slice = slice(None), mass: Array | None = None) -> Array:
        """The halo's own part of xi_hm at the nodes of `OUTER`, for these of `LOG10_MASS`, times `mass`."""
        return OUTER.nfw(self.concentrations[rows], mass) * self.shape[rows]

    @property
    def inner_profiles(self) -> Array:
        """`profile` at the nodes of `INNER`, for each of `LOG10_MASS`."""
        ln_r = np.log(np.maximum(np.outer(self.radius(LOG10_MASS), INNER.x), math.exp(R_GRID.nodes[0])))
        shared = R_GRID.interpolate(self.clustering.xi_hm.T, ln_r)
        xi = np.einsum("mxi,im->mx", shared, self.clustering.mass_factors)
        surroundings = (1 + xi) * INNER.x / self.overdensity_scale
        values = self.outer_profiles() @ _INNER_FROM_OUTER + surroundings
        return values / (values @ INNER.masses)[:, None]


def _at_mass(table: Array, log10_mass: ArrayLike) -> Array:
    return MASS_GRID.interpolate(table, checked_log10_mass(log10_mass))


def _shaped(values: Array, rows: ArrayLike, columns: ArrayLike) -> Array:
    return values.reshape(np.shape(rows) + np.shape(columns))
