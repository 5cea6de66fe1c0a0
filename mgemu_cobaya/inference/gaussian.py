"""The Gaussian likelihood of a data vector."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from mgemu_cobaya.inference.estimates import Estimate, NoisyTerm
from mgemu_cobaya.numerics.arrays import Array

Correction = Literal["hartlap", "sellentin_heavens", "none"]


@dataclass(slots=True)
class Gaussian:
    """ln L = -(chi^2 + `penalty`) / 2. Build one with `Gaussian.of`.

    Attributes
    ----------
    whitening
        Takes residuals to a basis where their errors are independent and 1.
    template
        A data vector whose amplitude is marginalised under a flat prior.
    tails
        The number of realisations in Sellentin & Heavens (2016), if that is used.
    penalty
        ln det of the covariance, less that of the Gaussian that it is compared with.
    added
        Errors on top of `base_covariance`: weights, and one-sigma modes of shape (modes, values).
    estimates
        The blocks of `base_covariance` that come from realisations, each with the factor that inflated it.
    floor
        An independent variance of each value, also on top of `base_covariance`.
    """

    data: Array
    base_covariance: Array
    whitening: Array
    template: Array | None = None
    tails: int | None = None
    penalty: float = 0.0
    added: tuple[tuple[float, Array], ...] = ()
    estimates: tuple[tuple[Estimate, float], ...] = ()
    floor: Array | float = 0.0

    @classmethod
    def of(
        cls,
        data: Array,
        covariance: Array,
        n_realisations: int | Sequence[Estimate] | None = None,
        correction: Correction = "hartlap",
        template: Array | None = None,
    ) -> "Gaussian":
        """`n_realisations` is the number behind the whole covariance, or its estimated blocks."""
        if correction not in get_args(Correction):
            choices = ", ".join(get_args(Correction))
            raise ValueError(f"covariance_correction must be one of {choices}, not {correction!r}")
        if isinstance(n_realisations, Sequence):
            blocks = n_realisations
        else:
            blocks = [] if n_realisations is None else [Estimate(np.arange(data.size), n_realisations)]
        tails = None
        if blocks and correction == "sellentin_heavens":
            if blocks[0].rows.size < data.size:
                raise ValueError(
                    "sellentin_heavens needs one matrix, from one set of realisations, for all the fitted "
                    "values, and these have independent parts or plain errors: use hartlap"
                )
            tails = blocks[0].realisations
        estimates = tuple((block, block.hartlap if correction == "hartlap" else 1.0) for block in blocks)
        covariance = np.array(covariance, dtype=float)
        for block, inflation in estimates:
            covariance[np.ix_(block.rows, block.rows)] *= inflation
        whitening = solve_triangular(cholesky(covariance, lower=True), np.eye(data.size), lower=True)
        if template is not None:
            direction = whitening @ template
            whitening -= np.outer(direction, direction @ whitening) / (direction @ direction)
        return cls(data, covariance, np.ascontiguousarray(whitening), template, tails, estimates=estimates)

    def with_errors(self, modes: Array) -> "Gaussian":
        """With these one-sigma modes added to the covariance, by the Woodbury identity."""
        if not len(modes):
            return self
        _, sizes, directions = np.linalg.svd(modes @ self.whitening.T, full_matrices=False)
        shrink = 1 - (1 + sizes**2) ** -0.5
        whitening = self.whitening - (directions.T * shrink) @ (directions @ self.whitening)
        penalty = self.penalty + float(np.log1p(sizes**2).sum())
        return self._changed(whitening, penalty, (*self.added, (1.0, modes)))

    def with_floor(self, errors: Array) -> "Gaussian":
        """With an independent error added to each value."""
        whitened = self.whitening * errors
        gram = whitened @ whitened.T
        gram[np.diag_indices_from(gram)] += 1
        factor = cholesky(gram.T, lower=True, overwrite_a=True)
        whitening = np.ascontiguousarray(solve_triangular(factor, self.whitening, lower=True))
        penalty = self.penalty + 2 * float(np.log(factor.diagonal()).sum())
        return replace(self, whitening=whitening, penalty=penalty, floor=self.floor + errors**2)

    def towards(self, other: "Gaussian", share: float) -> "Gaussian":
        """Part of the way to one that differs only in its added errors."""
        whitening = other.whitening - self.whitening
        whitening *= share
        whitening += self.whitening
        added = [(weight * (1 - share), modes) for weight, modes in self.added]
        added += [(weight * share, modes) for weight, modes in other.added]
        return self._changed(whitening, self.penalty + share * (other.penalty - self.penalty), tuple(added))

    def _changed(
        self, whitening: Array, penalty: float, added: tuple[tuple[float, Array], ...]
    ) -> "Gaussian":
        return Gaussian(
            self.data,
            self.base_covariance,
            whitening,
            self.template,
            self.tails,
            penalty,
            added,
            self.estimates,
            self.floor,
        )

    @property
    def covariance(self) -> Array:
        covariance = self.base_covariance + sum(weight * (modes.T @ modes) for weight, modes in self.added)
        covariance[np.diag_indices_from(covariance)] += self.floor
        return covariance

    @property
    def n_independent(self) -> int:
        return self.data.size - (self.template is not None)

    @property
    def exponent(self) -> int:
        """Of Sellentin & Heavens' likelihood. Integrating over a template's amplitude lowers it by 1."""
        assert self.tails is not None
        return self.tails - (self.template is not None)

    def residual(self, prediction: Array) -> Array:
        """Prediction minus data, whitened."""
        return self.whitening.dot(prediction - self.data)

    def chi2(self, prediction: Array) -> float:
        residual = self.residual(prediction)
        chi2 = float(residual.dot(residual))
        if not math.isfinite(chi2):
            raise FloatingPointError("the model's prediction is not finite")
        return chi2

    def log_likelihood(self, prediction: Array) -> float:
        chi2 = self.chi2(prediction)
        return -0.5 * ((chi2 if self.tails is None else self.tailed(chi2)) + self.penalty)

    def tailed(self, chi2: float) -> float:
        """What takes the place of chi^2 in Sellentin & Heavens' likelihood."""
        assert self.tails is not None
        return self.exponent * math.log1p(chi2 / (self.tails - 1))

    def marginal(self, rows: slice) -> "Gaussian":
        """The Gaussian of some of the values alone, such as one probe's."""
        template = self.template[rows] if self.template is not None and self.template[rows].any() else None
        return Gaussian.of(self.data[rows], self.covariance[rows, rows], template=template)

    def noisy_terms(self, rows: slice) -> list[NoisyTerm]:
        """How many of the degrees of freedom of `marginal(rows)` rest on each estimate.

        That is tr(C^-1 block): all of a block's values, or fewer where the added errors take over.
        """
        whitening, shares = self.marginal(rows).whitening, np.zeros(self.data.size)
        shares[rows] = ((whitening.T @ whitening) * self.base_covariance[rows, rows]).sum(axis=1)
        terms = [
            NoisyTerm(shares[block.rows].sum(), block.realisations, factor)
            for block, factor in self.estimates
        ]
        return [term for term in terms if term.dof > 0]
