"""The best fit of a chain, from its run's model built anew."""

from collections.abc import Mapping
from dataclasses import dataclass
from inspect import getfullargspec
from typing import Any

import numpy as np
from cobaya.model import Model
from cobaya.parameterization import is_derived_param, is_fixed_or_function_param
from cobaya.tools import get_external_function
from cobaya.yaml import yaml_load_file

from mgemu_cobaya.chains.best_fit import Fit, assess, maximise
from mgemu_cobaya.chains.chain import Chain, build_model
from mgemu_cobaya.chains.monte_carlo import Weighted
from mgemu_cobaya.chains.search import search
from mgemu_cobaya.chains.strength_prior import StrengthPrior
from mgemu_cobaya.connectors.cobaya.boltzmann import boltzmann_codes
from mgemu_cobaya.connectors.cobaya.likelihood import mock_truth
from mgemu_cobaya.emulators.halo_errors import WEAKER
from mgemu_cobaya.numerics.arrays import Array


@dataclass(frozen=True)
class BestFit:
    """`delta_chi2` is how much worse the best fit is at the GR end of the prior.

    `stale` are the derived columns that the run's model does not reproduce. `other_chi2` is -2 ln L
    of each likelihood that has no `Fit`, such as the Planck prior. `rough_strengths` is the posterior of
    the strength of gravity as the search has it.
    """

    point: dict[str, float]
    fits: list[Fit]
    truth: dict[str, float]
    delta_chi2: float | None
    stale: list[str]
    labels: dict[str, str]
    other_chi2: dict[str, float]
    rough_strengths: Weighted | None


def _model_of(chain: Chain) -> Model:
    """Post-processing may have removed the likelihood that took a parameter, or that derived a column."""
    info: Any = yaml_load_file(chain.output.file_updated)  # which, unlike `chain.info`, has the run's classes
    if not chain.origin.is_post_processed:
        return build_model(info)
    for options in (*(info.get("theory") or {}).values(), *info["likelihood"].values()):
        options.pop("output_params", None)
    info["params"] = {
        name: options
        for name, options in info["params"].items()
        if not is_derived_param(options) or is_fixed_or_function_param(options)
    }
    info["likelihood"]["one"] = None  # It takes the parameters that nothing else does.
    return build_model(info)


def refit(chain: Chain, gravity: str, prior: StrengthPrior | None) -> BestFit:
    """Rebuilds the run's model. Raises a ValueError if that no longer gives the chain's likelihood.

    `gravity` is the name of the strength of gravity, and `prior` its prior if the run varies it.
    """
    model = _model_of(chain)
    names = list(model.parameterization.sampled_params())
    points, top = (
        np.column_stack([chain.column(name) for name in names]),
        chain.column("minuslogpost").argmin(),
    )
    loglikes, derived = model.loglikes(points[top], as_dict=True)
    then, now = chain.column("chi2")[top], -2 * sum(loglikes.values())
    if not np.isclose(now, then, rtol=1e-5, atol=0.02):
        raise ValueError(
            f"the chain's best sample had chi2 = {then:.2f} and now has {now:.2f}: "
            "the data, the weights or the code changed after the run"
        )
    stale = _stale_columns(chain, int(top), derived)
    # A Boltzmann code takes seconds a point, so such a run keeps its best sample.
    is_fast = not boltzmann_codes(model)
    best, delta_chi2, rough, scales = points[top], None, None, points.std(axis=0)
    if is_fast:
        best = maximise(model, best, scales)
    if is_fast and prior and prior.sampled in names:
        rough = _rough_strengths(model, prior)
        best, delta_chi2 = _against_gr(
            model, best, scales, prior.sampled, prior.positions[-1 if WEAKER[gravity] > 0 else 0]
        )
    count, weights = (500 if is_fast else 25), chain.weights.cumsum()
    draws = points[np.searchsorted(weights, weights[-1] * (np.arange(count) + 0.5) / count)]
    point = dict(zip(names, best.tolist(), strict=True))
    fits, labels = assess(model, best, draws), model.parameterization.labels()
    others = model.loglikes(best, as_dict=True, return_derived=False)
    others = {name: -2 * others[name] for name in others if name not in ("one", *(fit.name for fit in fits))}
    return BestFit(point, fits, mock_truth(model), delta_chi2, stale, labels, others, rough)


def _rough_strengths(model: Model, prior: StrengthPrior) -> Weighted:
    profile, positions = search(model, np.random.default_rng(0)), np.linspace(0, 1, 1002)[1:-1]
    ln_densities = np.maximum(profile.log_densities - profile.log_densities.max(), -100)
    densities = np.exp(np.interp(positions, (profile.edges[1:] + profile.edges[:-1]) / 2, ln_densities))
    sampled, order = model.prior.pdf[model.prior.params.index(prior.sampled)], prior.positions.argsort()
    return Weighted(np.interp(sampled.ppf(positions), prior.positions[order], prior.edges[order]), densities)


def _stale_columns(chain: Chain, row: int, derived: Mapping[str, float]) -> list[str]:
    """Post-processing copies a user's `derived` lambda, even where its arguments have changed."""
    saved = {name: column[row] for name, column in chain.columns.items()}
    constants = {
        name: options["value"] for name, options in chain.info["params"].items() if "value" in options
    }
    expected = dict(derived)
    for name, options in chain.info["params"].items():
        if chain.origin.is_post_processed and isinstance(text := options.get("derived"), str):
            function = get_external_function(text)
            given = {key: (constants | saved).get(key) for key in getfullargspec(function).args}
            if all(isinstance(value, float) for value in given.values()):
                expected[name] = function(**given)
    return [
        name
        for name, value in expected.items()
        if name in saved
        and not np.isclose(saved[name], value, rtol=1e-3, atol=1e-3 * chain.column(name).std())
    ]


def _against_gr(model: Model, best: Array, scales: Array, sampled: str, end: float) -> tuple[Array, float]:
    """The better of `best` and the fit at the prior's end towards GR, and how much worse the latter is."""
    index, start = list(model.parameterization.sampled_params()).index(sampled), best.copy()
    start[index] = end
    nearest_gr = maximise(model, start, scales, held=index)

    def without_prior_on_gravity(point: Array) -> float:
        alone = best.copy()
        alone[index] = point[index]
        return model.logpost(point) - model.logprior(alone)

    delta_chi2 = 2 * (without_prior_on_gravity(best) - without_prior_on_gravity(nearest_gr))
    return max(best, nearest_gr, key=model.logpost), max(delta_chi2, 0.0)
