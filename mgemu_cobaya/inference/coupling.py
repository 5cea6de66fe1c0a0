"""Likelihoods that share the amplitudes x of the model's errors, each of which has a unit normal prior."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpotrf

from mgemu_cobaya.inference.correlation import Part, Place, decorrelated, merged
from mgemu_cobaya.inference.gaussian import Gaussian
from mgemu_cobaya.inference.summary import Summary
from mgemu_cobaya.numerics.arrays import Array


class Coupling:
    """The joint ln L of several summaries, with the amplitudes integrated out.

    Parameters
    ----------
    offset
        A constant that is added to it.
    """

    def __init__(self, offset: float = 0.0) -> None:
        self._offset = offset
        self._informations: list[Array] = []

    def log_likelihood(self, parts: Sequence[Summary | Part]) -> float:
        """With b and F summed, it is sum(constant) + b (1 + F)^-1 b / 2 - ln det(1 + F) / 2."""
        summaries = merged(parts)
        constants, vectors, informations, heavy_tails = zip(*summaries, strict=True)
        # The F of a galaxy sample changes with the strength of gravity alone.
        if list(map(id, informations)) != list(map(id, self._informations)):
            self._informations = list(informations)
            self._factor = _factor(informations)
            self._normalisation = self._offset - float(np.log(self._factor.diagonal()).sum())
        whitened = dtrsv(self._factor, sum(vectors[1:], vectors[0]), trans=1)
        total = sum(constants) + 0.5 * float(whitened.dot(whitened)) + self._normalisation
        if any(heavy_tails):
            best = dtrsv(self._factor, whitened)
            # The tails act on each one's chi^2 at the best amplitudes, with an equal share of the prior's.
            for constant, own, information, tails in summaries:
                if tails:
                    chi2 = best @ (information @ best - 2 * own + best / len(summaries)) - 2 * constant
                    total += (chi2 - tails.tailed(chi2)) / 2
        if not math.isfinite(total):
            raise FloatingPointError("the joint likelihood is not finite")
        return total


def half_ln_det(informations: Sequence[Array]) -> float:
    """ln det(1 + the sum of these) / 2."""
    return float(np.log(_factor(informations).diagonal()).sum())


def chi2_gain(summaries: Sequence[Summary]) -> float:
    """By how much the best amplitudes lower the joint chi^2."""
    vector = np.sum([summary.vector for summary in summaries], axis=0)
    factor = _factor([summary.information for summary in summaries])
    return float(vector @ cho_solve((factor, False), vector))


def _factor(informations: Sequence[Array]) -> Array:
    """The upper Cholesky factor of 1 plus their sum."""
    total = np.eye(len(informations[0]))
    for information in informations:
        total += information
    return dpotrf(total.T, overwrite_a=True)[0]


class Linearised(NamedTuple):
    """One likelihood near one point, as a Gaussian in its `signal`.

    Attributes
    ----------
    own
        With the errors that are its own.
    shared
        Shape (modes, values): the modes that it shares, whitened by `own`. None if it shares none.
    place
        Among the samples whose data are correlated with its own, if there are any.
    """

    own: Gaussian
    shared: Array | None = None
    place: Place | None = None


def joint_residuals(parts: Sequence[Linearised], differences: Sequence[Array]) -> Array:
    """Shape (points, residuals), from each part's signal less its data, of shape (points, values).

    They are the whitened residuals at the best amplitudes, and then those amplitudes. They are linear in the
    differences, and their squares sum to the joint chi^2.
    """
    residuals = decorrelated(
        [part.place for part in parts],
        [one @ part.own.whitening.T for part, one in zip(parts, differences, strict=True)],
    )
    coupled = {i: part.shared for i, part in enumerate(parts) if part.shared is not None}
    shared = decorrelated([parts[i].place for i in coupled], list(coupled.values()))
    sharing = [(residuals[i], modes) for i, modes in zip(coupled, shared, strict=True)]
    if sharing:
        factor = _factor([modes @ modes.T for _, modes in sharing])
        best = cho_solve((factor, False), sum(modes @ one.T for one, modes in sharing)).T
        for one, modes in sharing:
            one -= best @ modes
        residuals.append(best)
    return np.hstack(residuals)
