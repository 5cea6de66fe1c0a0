"""Fisher errors of a Cobaya run, whatever its likelihoods."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import combinations_with_replacement
from numbers import Real
from typing import Any

import numpy as np
from cobaya.model import Model

from mgemu_cobaya.chains.steps import derivative_steps
from mgemu_cobaya.connectors.cobaya.likelihood import halo_likelihoods, mock_truth
from mgemu_cobaya.inference.coupling import joint_residuals
from mgemu_cobaya.numerics.arrays import Array

_STEP, _WIDE_STEP = 1e-3, 1e-2  # of the prior's width


@dataclass(frozen=True)
class Forecast:
    """`covariance` is the inverse of the Fisher matrix plus, for each parameter, 1 / its prior's variance."""

    names: list[str]
    point: Array
    covariance: Array
    prior_errors: Array

    @property
    def errors(self) -> Array:
        return np.sqrt(self.covariance.diagonal())


def forecast(model: Model, at: Mapping[str, float] | None = None) -> Forecast:
    """At `at`, or else at a mock's truth, or else at the middle of each parameter's `ref` or prior."""
    names = list(model.parameterization.sampled_params())
    if not names:
        raise ValueError("the run samples no parameter")
    if unknown := (at or {}).keys() - names:
        raise ValueError(f"{min(unknown)} is not sampled: the run samples {', '.join(names)}")
    middles = [_middle(ref, prior) for ref, prior in zip(model.prior.ref_pdf, model.prior.pdf, strict=True)]
    lowest, highest = model.prior.bounds().T
    truth = mock_truth(model)
    stated = {
        name: truth[name]
        for name, low, high in zip(names, lowest, highest, strict=True)
        if low <= truth.get(name, math.nan) <= high
    } | dict(at or {})
    point = np.array([stated.get(name, middle) for name, middle in zip(names, middles, strict=True)])
    widths = np.array([pdf.std() for pdf in model.prior.pdf])
    if (outside := ~((point >= lowest) & (point <= highest))).any():
        raise ValueError(f"{names[outside.argmax()]} = {point[outside.argmax()]:g} is outside its prior")
    # A point on a prior's edge moves just inside, so that the differences can be central.
    sizes = derivative_steps(model, _STEP, _WIDE_STEP)
    centre = np.clip(point, lowest + 3 * sizes * widths, highest - 3 * sizes * widths)

    # The curvature of our likelihoods follows from first derivatives, and is free of the data's noise.
    ours = halo_likelihoods(model)

    def evaluate(steps: Array) -> float:
        """The ln L of the others, and of any external priors."""
        result = model.logposterior(centre + sizes * widths * steps)
        if not np.isfinite(result.logpost):
            raise ValueError("the posterior is zero at or next to this point: choose another")
        others = [
            value for name, value in zip(model.likelihood, result.loglikes, strict=True) if name not in ours
        ]
        return sum(others) + sum(result.logpriors[1:])

    def signals(steps: Array) -> list[Array]:
        evaluate(steps)
        return [like.likelihood.signal(*like.current_inputs) for like in ours.values()]

    unit = np.eye(len(names))
    fisher = unit.copy()
    if ours:
        evaluate(0 * centre)  # Only the mean may carry information, so the covariance is held fixed.
        parts = [like.comparison.linearised(*like.current_inputs) for like in ours.values()]
        above, below = (zip(*map(signals, sign * unit), strict=True) for sign in (1, -1))
        slopes = joint_residuals(parts, list(map(np.subtract, above, below))) / (2 * sizes[:, None])
        fisher += slopes @ slopes.T
    if len(ours) < len(model.likelihood) or model.prior.external:
        fisher += _curvature(evaluate, unit) / np.outer(sizes, sizes)
    return Forecast(names, point, np.linalg.inv(fisher) * np.outer(widths, widths), widths)


def _middle(ref: Any, prior: Any) -> float:
    """Cobaya holds a `ref` as a distribution, a number, or NaN where there is none."""
    if ref is not None and not isinstance(ref, Real):
        return ref.mean()
    return prior.mean() if ref is None or math.isnan(ref) else float(ref)


def _curvature(log_likelihood: Callable[[Array], float], unit: Array) -> Array:
    """Minus the Hessian, without the directions that curve upwards away from a maximum."""
    hessian = np.empty_like(unit)
    for i, j in combinations_with_replacement(range(len(unit)), 2):
        corners = (a * b * log_likelihood(a * unit[i] + b * unit[j]) for a in (1, -1) for b in (1, -1))
        hessian[i, j] = hessian[j, i] = sum(corners) / 4
    values, vectors = np.linalg.eigh(-hessian)
    return (vectors * np.maximum(values, 0)) @ vectors.T
