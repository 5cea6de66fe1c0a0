"""Cluster counts under their part of a run's model error."""

from collections.abc import Sequence

import numpy as np

from mgemu_cobaya.clusters.counts import CountModel, MassCalibration
from mgemu_cobaya.cosmology import Cosmology, Domain
from mgemu_cobaya.halos.tables import HaloTables
from mgemu_cobaya.inference.along_gravity import AlongGravity
from mgemu_cobaya.inference.coupling import Linearised
from mgemu_cobaya.inference.gaussian import Gaussian
from mgemu_cobaya.inference.likelihood import Errors, Parameters, Result
from mgemu_cobaya.inference.poisson import Marginal, poisson_marginal
from mgemu_cobaya.inference.summary import Summary
from mgemu_cobaya.numerics.arrays import Array
from mgemu_cobaya.numerics.recent import Recent

_NEGLIGIBLE = 0.003  # A combination of the model's errors is dropped below this share of the Poisson noise.

Reduced = tuple[Array, Array]  # modes of shape (cells, few), and the combinations that they are: (few, modes)


class ClusterComparison:
    """Compares the expected counts with the data."""

    def __init__(self, model: CountModel, errors: Errors | None, domain: Domain) -> None:
        self.model, self._errors = model, errors
        self._is_coupled = errors is not None and errors.is_coupled
        self._modes = AlongGravity(self._compute_modes, self._between, domain)
        # A chain goes back and forth between its present cosmology and a proposed one.
        self._tables = Recent(model.tabulate, size=3)

    def error_modes(self, cosmology: Cosmology) -> Array:
        """Shape (cells, modes): independent one-sigma changes of ln(counts), at this strength of gravity."""
        return self._modes(cosmology)[0]

    def distribution(self, halos: Sequence[HaloTables], parameters: Parameters) -> tuple[Array, Array]:
        """The mean of ln(expected count), and its modes: sample variance, then model error."""
        return self._distribution(halos[0].cosmology, *self._expected(halos, parameters))

    def marginal(self, halos: Sequence[HaloTables], parameters: Parameters) -> Marginal:
        return poisson_marginal(self.model.data.counts, *self.distribution(halos, parameters))

    def evaluate(self, halos: Sequence[HaloTables], parameters: Parameters) -> Result:
        (counts, spread), cosmology = self._expected(halos, parameters), halos[0].cosmology
        marginal = poisson_marginal(self.model.data.counts, *self._distribution(cosmology, counts, spread))
        return Result(
            counts, marginal.log_likelihood, self._summary(cosmology, marginal) if self._is_coupled else None
        )

    def linearised(self, halos: Sequence[HaloTables], parameters: Parameters) -> Linearised:
        """About the expected counts, whose logarithms have a Poisson variance of 1 / count."""
        counts, spread = self._expected(halos, parameters)
        # Twice the root of a Poisson count is close to a unit normal.
        data = np.log(counts) + 2 * (np.sqrt(self.model.data.counts / counts) - 1)
        own = Gaussian.of(data, np.diag(1 / counts)).with_errors(self.model.slice_modes.T * spread)
        modes, combinations = self._modes(halos[0].cosmology)
        if self._is_coupled:
            return Linearised(own, (own.whitening @ modes @ combinations).T)
        return Linearised(own.with_errors(modes.T))

    def _expected(self, halos: Sequence[HaloTables], parameters: Parameters) -> tuple[Array, Array]:
        return self.model.expected(self._tables.get(tuple(halos)), MassCalibration(**parameters))

    def _distribution(self, cosmology: Cosmology, counts: Array, spread: Array) -> tuple[Array, Array]:
        modes = np.concatenate(
            (spread[:, None] * self.model.slice_modes, self.error_modes(cosmology)), axis=1
        )
        return np.log(counts) - spread * spread / 2, modes  # Sample variance keeps the mean count.

    def _summary(self, cosmology: Cosmology, marginal: Marginal) -> Summary:
        """ln L is taken as quadratic. The factor's last block has sample variance integrated out."""
        combinations, first = self._modes(cosmology)[1], self.model.slice_modes.shape[1]
        root, best = np.triu(marginal.factor[first:, first:]), marginal.amplitudes[first:]
        curvature = root.T @ root
        vector = curvature @ best
        constant = marginal.log_likelihood - vector @ best / 2 + np.log(root.diagonal()).sum()
        information = combinations.T @ (curvature - np.eye(best.size)) @ combinations
        return Summary(float(constant), vector @ combinations, information)

    def _compute_modes(self, strength: Parameters) -> Reduced:
        if self._errors is None:
            return np.empty((self.model.data.counts.size, 0)), np.empty((0, 0))
        return self._reduced(self._errors.shared(strength).T)

    def _between(self, below: Reduced, above: Reduced, share: float) -> Reduced:
        if self._errors is None:
            return below
        return self._reduced((1 - share) * np.matmul(*below) + share * np.matmul(*above))

    def _reduced(self, modes: Array) -> Reduced:
        """Counts feel only a few combinations of the errors, and the fewer there are the faster is a step."""
        noise = np.sqrt(self.model.data.counts + 1)
        _, sizes, combinations = np.linalg.svd(modes * noise[:, None], full_matrices=False)
        kept = combinations[sizes > _NEGLIGIBLE]
        return modes @ kept.T, kept
