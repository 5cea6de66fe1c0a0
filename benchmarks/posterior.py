"""Ways to the posterior of one measurement, for benchmarks that need many. None knows the truth.

`laplace` and `chain` take flat priors, and return equally weighted draws by name and the `SampleLikelihood`.
"""

import logging
from contextlib import chdir, redirect_stdout
from dataclasses import replace
from io import StringIO
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from cobaya import run
from cobaya.input import load_input_file
from scipy.optimize import least_squares
from scipy.special import softmax
from timing import ROOT

from mgemu_cobaya import Analysis, Cosmology, SampleLikelihood
from mgemu_cobaya.cli import main
from mgemu_cobaya.cosmology import GRAVITY_PARAMETER
from mgemu_cobaya.inference.measurement_file import save_measurement

CELLS = 20


def shipped_priors(gravity):
    params = load_input_file(str(ROOT / "yaml" / f"{gravity}.yaml"))["params"]
    names = (
        "omegam",
        "h",
        "S8",
        GRAVITY_PARAMETER[gravity],
        "log10_Mmin",
        "sigma_logM",
        "log10_M1",
        "kappa",
        "alpha",
    )
    return {name: (params[name]["prior"]["min"], params[name]["prior"]["max"]) for name in names}


def laplace(data, gravity, priors, seed=0):
    """A Gaussian at each of many strengths of gravity, cut by the priors. It takes about two seconds."""
    sample, strength_name = SampleLikelihood(data, gravity=gravity), GRAVITY_PARAMETER[gravity]
    analysis, names = Analysis(sample), [name for name in priors if name != strength_name]
    run, rng = analysis.model_error(priors), np.random.default_rng(seed)
    lowest, highest = np.transpose([priors[name] for name in names])
    edges = np.linspace(*priors[strength_name], CELLS + 1)[:: -1 if gravity == "nDGP" else 1]

    def point(unit, strength):
        values = np.moveaxis(lowest + (highest - lowest) * unit, -1, 0)
        return dict(zip(names, values, strict=True)) | {strength_name: strength}

    start = np.clip(([run.point[name] for name in names] - lowest) / (highest - lowest), 0.01, 0.99)
    units, strengths, ln_weights = [], [], []
    for weaker, stronger in pairwise(edges):
        strength = (weaker + stronger) / 2
        gaussian = run.comparisons[0].gaussian(Cosmology(0.3, 0.7, 0.8, **{strength_name: strength}))

        def residuals(unit, gaussian=gaussian, strength=strength):
            """With a weak pull, so that a direction which the data leave free has a width."""
            return np.append(gaussian.residual(analysis.predict(point(unit, strength))), 2 * (unit - 0.5))

        # The default step of the derivatives is under the rounding of the multipoles.
        fit = least_squares(residuals, start, bounds=(0, 1), ftol=1e-3, max_nfev=30, diff_step=1e-3)
        start, (_, curvatures, axes) = fit.x, np.linalg.svd(fit.jac, full_matrices=False)
        steps = rng.normal(size=(4000, start.size)) / curvatures @ axes
        steps = steps[(np.abs(start + steps - 0.5) < 0.5).all(axis=1)]
        # The gradient is not zero where the fit stops at a prior's edge. The pull is taken out again.
        ln_weight = 2 * np.square(start + steps - 0.5).sum(axis=1) - steps @ fit.grad
        ln_weights.append(ln_weight - fit.cost - np.log(curvatures).sum() - gaussian.penalty / 2)
        units.append(start + steps)
        strengths.append(weaker + (stronger - weaker) * rng.uniform(size=len(steps)))
    weights = softmax(np.concatenate(ln_weights))
    chosen = rng.choice(weights.size, 20_000, p=weights)
    return point(np.concatenate(units)[chosen], np.concatenate(strengths)[chosen]), sample


def chain(data, gravity, priors, seed=0):
    """A short run of the default sampler."""
    options = {"effective_samples": 100, "Rminus1_stop": 0.2, "limit_error": 1}
    with TemporaryDirectory() as folder:
        save_measurement(data, path := Path(folder) / "data.h5")
        info = {
            "theory": {"mgemu_cobaya.HaloTheory": {"gravity": gravity}},
            "likelihood": {"sample": {"class": "mgemu_likelihoods.Joint", "data": str(path)}},
            "params": {name: {"prior": {"min": low, "max": high}} for name, (low, high) in priors.items()},
            "sampler": {"mgemu_cobaya.SurrogateSampler": options | {"seed": seed}},
        }
        sampler = run(info, debug=logging.ERROR)[1]
    samples = sampler.products()["sample"]
    return {name: np.array(samples[name]) for name in priors}, sampler.model.likelihood["sample"].sample


def default_route(data, gravity, seed=0):
    """The draws of what a user runs: `mgemu init`, with the priors that it chooses, and then the chain."""
    with TemporaryDirectory() as folder, chdir(folder), redirect_stdout(StringIO()):
        save_measurement(replace(data, truth={}), "data.h5")
        assert main(["init", "data.h5", "--gravity", gravity, "-o", "run.yaml"]) == 0
        info = load_input_file("run.yaml")
        [options] = info["sampler"].values()
        options["seed"] = seed
        samples = run(info, debug=logging.ERROR)[1].samples()
    repeats = np.array(samples["weight"], dtype=int)
    return {name: np.repeat(np.array(samples[name]), repeats) for name in samples.sampled_params}
