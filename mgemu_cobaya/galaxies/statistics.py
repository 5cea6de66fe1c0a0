"""The spectra and observables of one galaxy population."""

from functools import cached_property
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from mgemu_cobaya.galaxies import observables, redshift_observables
from mgemu_cobaya.galaxies.contract import close_pairs, far_matter, far_pairs, hosts_of, one_halo
from mgemu_cobaya.galaxies.kernels import Kernels
from mgemu_cobaya.galaxies.layout import FINE_TO_K, PAIR_K, whole_spectrum
from mgemu_cobaya.galaxies.lensing import Lensing
from mgemu_cobaya.galaxies.population import Population
from mgemu_cobaya.galaxies.redshift_grid import LARGEST_S, Spectra, multipole_table
from mgemu_cobaya.galaxies.redshift_space import redshift_spectra
from mgemu_cobaya.galaxies.survey_terms import SurveyTerms
from mgemu_cobaya.halos.tables import HaloTables
from mgemu_cobaya.numerics.arrays import Array, one_float, within
from mgemu_cobaya.numerics.grids import K_GRID, checked_ln_k

Term = Literal["total", "1h", "1h_cs", "1h_ss", "2h"]
MatterTerm = Literal["total", "1h", "2h"]

_KEPT_PAIRS = {"1h": [[1], [1]], "1h_cs": [[1], [0]], "1h_ss": [[0], [1]], "2h": [[0], [0]]}


class Galaxies:
    """What `HaloModel.predict` returns. Lengths are comoving Mpc/h, from 0.01 to 300.

    Attributes
    ----------
    number_density
        n_g in (h/Mpc)^3.
    satellite_fraction
        The share of the galaxies that are satellites.
    unsimulated_pair_share, unsimulated_mass_share
        The share of 1-halo pairs, and of the galaxies' host mass, in haloes beyond the simulated masses.
    """

    def __init__(
        self, halos: HaloTables, terms: SurveyTerms, population: Population, kernels: Kernels
    ) -> None:
        self.halos, self.terms, self._population, self._kernels = halos, terms, population, kernels
        self._hosts = hosts_of(kernels.clustering, population.hosted)
        self.number_density = population.number_density
        self.satellite_fraction = population.satellite_fraction
        self.unsimulated_pair_share = population.unsimulated_pair_share
        self.unsimulated_mass_share = population.unsimulated_mass_share

    @property
    def clustering_spectrum(self) -> Array:
        """P_gg on the grid `K`."""
        return whole_spectrum(self.clustering_parts())

    @property
    def lensing_spectrum(self) -> Array:
        """P_gm on the grid `K`."""
        return whole_spectrum(self.lensing_parts())

    @property
    def kaiser_spectra(self) -> Array:
        """P_gg, b f P and f^2 P on `K`, joined: the coefficients of 1, 2 mu^2 and mu^4 in redshift space."""
        matter = self.halos.matter
        velocity = matter.growth_rates * matter.nonlinear
        return np.concatenate(
            (self.clustering_spectrum, self._bias * velocity, matter.growth_rates * velocity)
        )

    def power_gg(self, k: ArrayLike, term: Term = "total") -> Array:
        """P_gg in (Mpc/h)^3, without shot noise.

        Parameters
        ----------
        k
            Wavenumbers in h/Mpc, of any shape. The result has the same.
        term
            "1h_cs" (a central with its satellites) and "1h_ss" sum to "1h", which with "2h" is the total.
        """
        return K_GRID.interpolate(whole_spectrum(self.clustering_parts(term)), checked_ln_k(k))

    def power_gm(self, k: ArrayLike, term: MatterTerm = "total") -> Array:
        """P_gm in (Mpc/h)^3.

        Parameters
        ----------
        k
            Wavenumbers in h/Mpc, of any shape. The result has the same.
        term
            "1h" holds the host and the matter falling into it, and "2h" the rest.
        """
        return K_GRID.interpolate(whole_spectrum(self.lensing_parts(term)), checked_ln_k(k))

    def xi_gg(self, r: ArrayLike, term: Term = "total") -> Array:
        """The real-space correlation function.

        Parameters
        ----------
        r
            Separations in Mpc/h, of any shape. The result has the same.
        term
            As for `power_gg`.
        """
        return observables.at_radii(observables.xi_matrix, r) @ whole_spectrum(self.clustering_parts(term))

    def delta_sigma(self, rp: ArrayLike, term: MatterTerm = "total", z_source: float | None = None) -> Array:
        """The excess surface density in comoving h Msun/pc^2.

        Parameters
        ----------
        rp
            Projected separations in Mpc/h, of any shape. The result has the same.
        term
            As for `power_gm`. A point mass counts as "1h", and magnification as "2h".
        z_source
            The sources' redshift, which the terms `magnification_slope` and `source_z_shift` need.
        """
        matrix = observables.at_radii(observables.delta_sigma_matrix, rp)
        point_mass_area = observables.inverse_area(rp, rp) * (term != "2h")
        spectrum, terms = whole_spectrum(self.lensing_parts(term)), self.terms
        if terms.needs_sources:
            if z_source is None:
                raise ValueError("magnification_slope and source_z_shift need z_source")
            slope = 1.0 if terms.magnification_slope is None or term == "1h" else terms.magnification_slope
            lensing = Lensing(self.halos.z, one_float("z_source", z_source))
            factor, added = lensing.effects(self.halos.matter, terms.source_z_shift, slope)
            spectrum, point_mass_area = factor * spectrum + added, factor * point_mass_area
        return self.observe_delta_sigma(matrix @ spectrum, point_mass_area)

    def wp(self, rp: ArrayLike, pi_max: float = 100.0, redshift_space: bool = True) -> Array:
        """The projected correlation function in Mpc/h.

        Parameters
        ----------
        rp
            Projected separations in Mpc/h, of any shape. The result has the same.
        pi_max
            The integral along the line of sight runs from -pi_max to pi_max, in Mpc/h.
        redshift_space
            Keep the distortion that a finite `pi_max` leaves, as a survey does. From 30 Mpc/h up that is
            Kaiser's term, and below it is the whole model of `multipoles`.
        """
        pi_max = observables.checked_pi_max(pi_max)
        if redshift_space and pi_max < observables.KAISER_PI_MAX:
            return observables.at_radii(redshift_observables.wp_matrix, rp, pi_max) @ self.redshift_parts()
        matrix = observables.at_radii(observables.wp_matrix, rp, pi_max)
        if redshift_space:
            return matrix @ self.kaiser_spectra
        return matrix[..., : K_GRID.size] @ self.clustering_spectrum

    def multipoles(self, s: ArrayLike, term: MatterTerm = "total") -> Array:
        """xi_0, xi_2 and xi_4 in redshift space, of shape (3, *s.shape).

        Parameters
        ----------
        s
            Separations from 0.3 to 150 Mpc/h, of any shape.
        term
            "1h" holds the pairs within one halo, and "2h" the rest.
        """
        _check_term(term, get_args(MatterTerm))
        table = (
            self.multipole_table if term == "total" else multipole_table(self.redshift_spectra.of_term(term))
        )
        return redshift_observables.multipoles_at(s, table)

    def xi_rp_pi(self, rp: ArrayLike, pi: ArrayLike) -> Array:
        """The correlation function in redshift space, of the shape that its arguments broadcast to.

        Parameters
        ----------
        rp, pi
            Separations across and along the line of sight, each from 0 to 150 Mpc/h. Nothing finer than
            0.01 Mpc/h is resolved.
        """
        across, along = np.broadcast_arrays(
            within("rp", rp, 0.0, LARGEST_S), within("pi", pi, 0.0, LARGEST_S)
        )
        values = redshift_observables.correlation(
            self.multipole_table, self.redshift_spectra, across.ravel(), along.ravel()
        )
        return values.reshape(across.shape)

    @cached_property
    def redshift_spectra(self) -> Spectra:
        """The pieces of P_gg in redshift space."""
        return redshift_spectra(self.halos, self._kernels, self.terms, self._population)

    @cached_property
    def multipole_table(self) -> Array:
        """The multipoles of orders 0 to 8, at fixed separations."""
        return multipole_table(self.redshift_spectra)

    def redshift_parts(self) -> Array:
        """What `redshift_observables.cylinder_matrix` acts on."""
        return redshift_observables.all_parts(self.multipole_table, self.redshift_spectra)

    def bias(self, k: ArrayLike | None = None) -> Array:
        """The linear galaxy bias at wavenumbers `k` in h/Mpc, or by default on the largest scales."""
        return self._bias[0] if k is None else K_GRID.interpolate(self._bias, checked_ln_k(k))

    def observe_delta_sigma(self, projected_power: Array, inverse_area: Array) -> Array:
        """DeltaSigma, from `observables.delta_sigma_matrix` times P_gm and `observables.inverse_area`."""
        matter_density = self.halos.matter.cosmology.matter_density
        return self.terms.observed_delta_sigma(projected_power * matter_density, inverse_area)

    @property
    def _bias(self) -> Array:
        return (self._hosts.moments[:, 0] / sum(self._hosts.windows[:, 0].tolist())).dot(
            self.halos.clustering.linear_bias
        )

    def clustering_parts(self, term: Term = "total") -> Array:
        """P_gg, as the two parts of `whole_spectrum`."""
        kernels, population = self._kernels.clustering, self._population
        pairs, fine_pairs = population.pairs, population.fine_pairs
        if term != "total":
            _check_term(term, get_args(Term))
            pairs, fine_pairs = (
                pairs * _KEPT_PAIRS[term],
                None if fine_pairs is None else fine_pairs * _KEPT_PAIRS[term],
            )
        coarse = one_halo(pairs, kernels.one_halo)
        if term in ("total", "2h"):
            coarse[: PAIR_K.size] += close_pairs(kernels, self._hosts)
            fine = far_pairs(kernels, self._hosts)
        else:
            fine = np.zeros(K_GRID.size)
        if fine_pairs is not None:
            fine += one_halo(fine_pairs, self._kernels.fine_one_halo(self.halos)).take(FINE_TO_K)
        return np.concatenate((coarse, fine)) / self.number_density**2

    def lensing_parts(self, term: MatterTerm = "total") -> Array:
        """P_gm, as the two parts of `whole_spectrum`."""
        kernels = self._kernels.lensing(self.halos)
        own, far = one_halo(self._population.galaxies, kernels.one_halo), far_matter(kernels, self._hosts)
        if term != "total":
            _check_term(term, get_args(MatterTerm))
            own, far = own * (term == "1h"), far * (term == "2h")
        return np.concatenate((own, far)) / self.number_density


def _check_term(term: str, choices: tuple[str, ...]) -> None:
    if term not in choices:
        raise ValueError(f"term must be one of {', '.join(choices)}, not {term!r}")
