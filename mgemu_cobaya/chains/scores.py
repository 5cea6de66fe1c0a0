"""A run's parameters as normal scores: coordinates in which every prior is a unit normal with no edges."""

import math
from typing import Any

import numpy as np
from cobaya.model import LogPosterior, Model
from scipy.special import ndtr, ndtri

from mgemu_cobaya.chains.strength_prior import sampled_behind
from mgemu_cobaya.emulators.halo_errors import WEAKER
from mgemu_cobaya.numerics.arrays import Array

_TAIL = 1e-15  # a prior's probability cannot be told from 1 beyond this


class Scores:
    """The score of a value is the unit normal's quantile at its prior's cumulative probability.

    Attributes
    ----------
    strength
        The index of the strength of gravity, or of the one sampled parameter that it is a lambda of.
    """

    def __init__(self, model: Model) -> None:
        self.names = list(model.parameterization.sampled_params())
        self._priors = model.prior.pdf
        kinds = np.array([prior.dist.name for prior in self._priors])
        self._is_normal = kinds == "norm"
        # SciPy's quantiles take longer than a likelihood, so the two usual priors are written out.
        self._unusual = np.flatnonzero(~self._is_normal & (kinds != "uniform"))
        self._offsets, self._scales = np.reshape([_line(prior) for prior in self._priors], (-1, 2)).T
        behind = sampled_behind(model.parameterization, *WEAKER)
        self.strength = self.names.index(behind.pop()) if len(behind) == 1 else None

    def places(self, scores: Array) -> Array:
        """A prior's cumulative probability, or a normal one's score: values are usually linear in it."""
        return np.where(self._is_normal, scores, ndtr(scores))

    def place_slopes(self, scores: Array) -> Array:
        """The derivatives of `places`."""
        return np.where(self._is_normal, 1.0, np.exp(-0.5 * scores * scores) / math.sqrt(2 * math.pi))

    def values(self, scores: Array) -> Array:
        """Shape (..., parameters), from the same."""
        values = self._offsets + self._scales * self.places(scores)
        for i in self._unusual:
            values[..., i] = self._priors[i].ppf(np.clip(values[..., i], _TAIL, 1 - _TAIL))
        return values

    def of(self, values: Array) -> Array:
        """Shape (..., parameters), from the same."""
        columns = [_scores(prior, values[..., i]) for i, prior in enumerate(self._priors)]
        return np.stack(columns, axis=-1)


def beyond_priors(result: LogPosterior) -> float:
    """ln(posterior) without the priors of single parameters, which the scores hold."""
    return float(result.logpost - result.logpriors[0]) if result.logpost > -math.inf else -math.inf


def _line(prior: Any) -> tuple[float, float]:
    """The value at a place of 0, and its slope. An unusual prior keeps its place."""
    if prior.dist.name == "norm":
        return prior.mean(), prior.std()
    lowest, highest = prior.support() if prior.dist.name == "uniform" else (0.0, 1.0)
    return lowest, highest - lowest


def _scores(prior: Any, values: Array) -> Array:
    if prior.dist.name == "norm":
        return (values - prior.mean()) / prior.std()
    return ndtri(np.clip(prior.cdf(values), _TAIL, 1 - _TAIL))
