"""The best fit of a Cobaya run, and how good it is for each sample and probe."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from cobaya.model import Model
from scipy.optimize import minimize

from mgemu_cobaya.analysis.sample import SampleLikelihood
from mgemu_cobaya.clusters.data import ClusterData
from mgemu_cobaya.connectors.cobaya.likelihood import HaloLikelihood, halo_likelihoods
from mgemu_cobaya.inference.correlation import Part, merged
from mgemu_cobaya.inference.coupling import Linearised, chi2_gain, joint_residuals
from mgemu_cobaya.inference.estimates import NoisyTerm, tail_probability
from mgemu_cobaya.inference.gaussian import Gaussian
from mgemu_cobaya.inference.measurement import Measurement
from mgemu_cobaya.inference.summary import Summary
from mgemu_cobaya.numerics.arrays import Array

# In posterior widths. The multipoles are in single precision, whose rounding would swamp a far smaller step.
_STEP = 0.005


@dataclass(frozen=True)
class Goodness:
    """`dof` is the number of values less the number of parameters that they constrain, so it is not whole."""

    label: str
    size: int
    chi2: float
    dof: float
    noisy: tuple[NoisyTerm, ...] = ()

    @property
    def probability(self) -> float | None:
        """Of a larger chi^2, if the model is right. None where the fit uses up the values."""
        return tail_probability(self.chi2, self.dof, self.noisy) if self.dof >= 0.5 else None


@dataclass(frozen=True)
class Fit:
    """One likelihood at the best fit.

    Attributes
    ----------
    prediction
        With the marginalised errors of the model and unknowns of the galaxies at zero.
    adjustment
        What those add to it at their best values, given these data.
    data_errors, model_errors
        The error of each value from the data's covariance, and from the model and the galaxies' unknowns.
    goodness
        Of each probe alone, and last of all its data.
    whole_run
        The goodness of all the run's likelihoods together, if they share a model error.
    """

    name: str
    data: Measurement | ClusterData
    prediction: Array
    adjustment: Array
    data_errors: Array
    model_errors: Array
    goodness: list[Goodness]
    whole_run: Goodness | None = None

    @property
    def errors(self) -> Array:
        """Those that the likelihood uses."""
        return np.hypot(self.data_errors, self.model_errors)


def maximise(model: Model, start: Array, scales: Array, held: int | None = None) -> Array:
    """The posterior's maximum near `start`. `scales` are rough errors of the sampled parameters.

    The parameter of index `held` keeps its value.
    """
    first = model.logpost(start)
    lowest, highest = model.prior.bounds().T
    margin = 1e-6 * scales

    def cost(steps: Array) -> float:
        return min(first - model.logpost(start + scales * steps), 1e10)

    bounds = np.column_stack([lowest + margin - start, highest - margin - start]) / scales[:, None]
    if held is not None:
        bounds[held] = 0.0

    def slopes(steps: Array) -> Array:
        below, above = (np.clip(steps + sign * _STEP * np.eye(start.size), *bounds.T) for sign in (-1, 1))
        rises = [cost(high) - cost(low) for low, high in zip(below, above, strict=True)]
        return rises / np.maximum((above - below).diagonal(), 1e-300)

    found = minimize(cost, 0 * start, method="SLSQP", jac=slopes, bounds=bounds, options={"maxiter": 300})
    return start + scales * found.x if found.fun < 0 else start


def assess(model: Model, best: Array, draws: Array) -> list[Fit]:
    """The fit of each of our likelihoods. `draws` from the posterior tell what the parameters absorb."""
    ours = halo_likelihoods(model)
    signals: dict[str, list[Array]] = {name: [] for name in ours}
    for point in (*draws, best):  # The best comes last, so that the model stays there.
        model.logposterior(point)
        for name, like in ours.items():
            signals[name].append(like.likelihood.signal(*like.current_inputs))
    arrays = {name: np.roll(values, 1, axis=0) for name, values in signals.items()}
    fits = [
        (_galaxy_fit if isinstance(like.likelihood, SampleLikelihood) else _cluster_fit)(
            name, like, arrays[name]
        )
        for name, like in ours.items()
    ]
    whole_run = _whole_run(list(ours.values()), fits, list(arrays.values()))
    return [replace(fit, whole_run=whole_run) for fit in fits]


def _whole_run(ours: list[HaloLikelihood], fits: list[Fit], signals: list[Array]) -> Goodness | None:
    """Each likelihood alone takes the amplitudes that suit it best, and together they must agree on them."""
    summaries, wholes = [like.current_result.summary for like in ours], [fit.goodness[-1] for fit in fits]
    if not any(summaries):
        return None
    groups = merged(one for one in summaries if isinstance(one, Part))
    others = [one for one in summaries if isinstance(one, Summary)]
    chi2 = (
        sum(whole.chi2 for whole, one in zip(wholes, summaries, strict=True) if not isinstance(one, Part))
        + sum(chi2_gain([one]) for one in others)
        - 2 * sum(group.constant for group in groups)
        - chi2_gain(others + groups)
    )
    parts = [like.comparison.linearised(*like.current_inputs) for like in ours]
    absorbed = joint_residuals(parts, [one[1:] - one[0] for one in signals]).var(axis=0, ddof=1).sum()
    dof = max(sum(part.own.n_independent for part in parts) - absorbed, 0)
    return Goodness("whole run", sum(whole.size for whole in wholes), chi2, dof, _noisy_terms(parts, wholes))


def _noisy_terms(parts: list[Linearised], wholes: list[Goodness]) -> tuple[NoisyTerm, ...]:
    """Correlated samples share their estimates, each of which has the part that its size gives it."""
    terms = [
        term for part, whole in zip(parts, wholes, strict=True) if not part.place for term in whole.noisy
    ]
    for group in dict.fromkeys(part.place.group for part in parts if part.place):
        own = [
            one for part, one in zip(parts, wholes, strict=True) if part.place and part.place.group is group
        ]
        estimates = group.joint.estimates
        if size := sum(block.rows.size for block, _ in estimates):
            share = sum(term.dof for whole in own for term in whole.noisy) / size
            terms += [NoisyTerm(share * one.rows.size, one.realisations, factor) for one, factor in estimates]
    return tuple(term for term in terms if term.dof > 0)


def goodness_of(label: str, whole: Gaussian, rows: slice, predictions: Array) -> Goodness:
    """Of some of the values. `predictions` are the best fit's, then those of draws from the posterior."""
    gaussian = whole.marginal(rows)
    # The best fit's residuals have the data's covariance, less the posterior's of the prediction.
    absorbed = _spread(gaussian, predictions[1:, rows])
    if whole.tails is not None:
        # A Student's t posterior of k parameters and exponent E is wider, by (N - 1 + chi^2) / (E - k - 2).
        widened = whole.tails - 1 + whole.chi2(predictions[0]) + _spread(whole, predictions[1:])
        absorbed *= (whole.exponent - 2) / widened
    dof = max(gaussian.n_independent - absorbed, 0)
    left = dof / max(gaussian.n_independent, 1)
    noisy = tuple(term._replace(dof=term.dof * left) for term in whole.noisy_terms(rows))
    return Goodness(label, gaussian.data.size, gaussian.chi2(predictions[0, rows]), dof, noisy)


def _spread(gaussian: Gaussian, predictions: Array) -> float:
    return (predictions @ gaussian.whitening.T).var(axis=0, ddof=1).sum()


def _galaxy_fit(name: str, like: Any, predictions: Array) -> Fit:
    measurement, whole = like.sample.measurement, like.current_state["gaussian"]
    parts: dict[str, slice] = dict(measurement.slices)
    if len(parts) > 1:
        parts["all"] = slice(None)
    goodness = [goodness_of(label, whole, rows, predictions) for label, rows in parts.items()]
    prediction = predictions[0]
    if whole.template is not None:
        weights = np.linalg.solve(whole.covariance, whole.template)
        prediction = prediction + whole.template * (weights @ (whole.data - prediction)) / (
            weights @ whole.template
        )
    of_model = whole.covariance - whole.base_covariance
    adjustment = of_model @ np.linalg.solve(whole.covariance, whole.data - prediction)
    errors = np.sqrt([whole.base_covariance.diagonal(), of_model.diagonal()])
    return Fit(name, measurement, prediction, adjustment, errors[0], errors[1], goodness)


def _cluster_fit(name: str, like: Any, ln_counts: Array) -> Fit:
    comparison, inputs, counts = like.comparison, like.current_inputs, np.exp(ln_counts[0])
    variance = np.square(comparison.distribution(*inputs)[1] * counts[:, None])
    of_slices, of_model = np.split(variance, [comparison.model.slice_modes.shape[1]], axis=1)
    whitened = joint_residuals([comparison.linearised(*inputs)], [ln_counts[1:]])
    dof = max(counts.size - whitened.var(axis=0, ddof=1).sum(), 0)
    goodness = Goodness("counts", counts.size, comparison.marginal(*inputs).chi2, dof)
    data_errors = np.sqrt(counts + of_slices.sum(axis=1))
    model_errors = np.sqrt(of_model.sum(axis=1))
    return Fit(name, like.clusters.data, counts, 0 * counts, data_errors, model_errors, [goodness])
