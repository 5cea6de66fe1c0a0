"""Print the table of variations in docs/boss.md, from Laplace approximations and not from chains.

Each row takes about half a minute. Usage: MGEMU_DATA=... python benchmarks/boss_hsc.py [part of a row's name]
"""

import logging
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from cobaya.yaml import yaml_load_file
from timing import ROOT

from mgemu_cobaya.chains.best_fit import assess
from mgemu_cobaya.chains.chain import build_model
from mgemu_cobaya.chains.run_file import new_run
from mgemu_cobaya.chains.scores import Scores
from mgemu_cobaya.chains.search import search
from mgemu_cobaya.connectors.cobaya.likelihood import halo_likelihoods
from mgemu_cobaya.inference.measurement_file import save_measurement
from mgemu_cobaya.readers import read_measurement

SAMPLES = {
    name: yaml_load_file(str(ROOT / "yaml" / "boss_hsc" / f"{name}.yaml"))
    for name in ("lowz", "cmass1", "cmass2")
}
CUTS = {"wp": [1.9, 30], "delta_sigma": [3, 30]}
SMALL_SCALES = {"scale_cuts": {"wp": [0.5, 30], "delta_sigma": [0.1, 30]}}
CALIBRATION = {"shear_bias": (0.0, 0.01), "source_z_shift": (0.0, 0.1)}
FREE_AMPLITUDE = {"shear_bias": (0.0, 0.3), "source_z_shift": 0.0}
KNOWN_GALAXIES = {"assembly_bias": 1.0, "baryon_amplitude": 1.0, "off_fraction": 0.0, "off_radius": 0.0}


def with_lensing(**changes):
    return lambda name, data: data | {"delta_sigma": data["delta_sigma"] | changes}


def independent(name, data):
    block = data["delta_sigma"]["covariance"]
    return with_lensing(covariance=block["blocks"][block["block"] - 1][0])(name, data)


def spread_sources(name, data):
    """From z = 0.75, where the authors cut their photometric redshifts, with a mean of 1.2."""
    z = np.linspace(0.75, 4, 131)
    np.savetxt(path := FOLDER / "sources.txt", np.c_[z, np.exp(-z / 0.45)])
    return with_lensing(z_source=None, source_nz=str(path))(name, data)


# For each row: the likelihoods' options, the survey terms, and what changes in each sample's data.
VARIATIONS = {
    "As above": {},
    "No lensing": {"options": {"probes": ["number_density", "wp"], "scale_cuts": {"wp": CUTS["wp"]}}},
    "Both probes from 8 Mpc/h": {"options": {"scale_cuts": {"wp": [8, 30], "delta_sigma": [8, 30]}}},
    "Both probes to 80 Mpc/h": {"options": {"scale_cuts": {"wp": [1.9, 80], "delta_sigma": [3, 80]}}},
    "All small scales": {"options": SMALL_SCALES},
    "Sources at 1.0": {"data": with_lensing(z_source=1.0)},
    "Sources at 1.4": {"data": with_lensing(z_source=1.4)},
    "Sources spread": {"data": spread_sources},
    "No magnification": {"data": with_lensing(magnification_slope=1)},
    "Independent samples": {"data": independent},
    "Exact calibration": {"terms": dict.fromkeys(CALIBRATION, 0.0)},
    "Free amplitude": {"terms": FREE_AMPLITUDE},
    "Mock": {"mock": True},
    "Known galaxies": {"terms": KNOWN_GALAXIES},
    "Known galaxies, small scales": {"terms": KNOWN_GALAXIES, "options": SMALL_SCALES},
    "Known galaxies, small scales, free amplitude": {
        "terms": KNOWN_GALAXIES | FREE_AMPLITUDE,
        "options": SMALL_SCALES,
    },
    "Known galaxies, small scales, mock": {"terms": KNOWN_GALAXIES, "options": SMALL_SCALES, "mock": True},
    "Small scales, free amplitude": {"terms": FREE_AMPLITUDE, "options": SMALL_SCALES},
    "Small scales, mock": {"options": SMALL_SCALES, "mock": True},
}


class Posterior:
    """One Gaussian, in the priors' normal scores, for each slice of the strength of gravity."""

    def __init__(self, gravity, planck, sources, options, terms):
        data = {name: read_measurement(source) for name, source in sources.items()}
        self.model = build_model(new_run(gravity, sources, data, options, terms, planck))
        self.scores, rng = Scores(self.model), np.random.default_rng(0)
        self.profile = search(self.model, rng)
        self.best = self.scores.values(self.profile.centres[self.profile.best])
        draws = self.profile.draw(rng.multinomial(4000, self.profile.weights), self.scores.strength, rng)
        self.draws = np.array([self.scores.values(draw) for draw in draws])

    def mean(self, name, digits=3):
        if name not in self.scores.names:
            return ""
        values = self.draws[:, self.scores.names.index(name)]
        return f"{values.mean():.{digits}f} +- {values.std():.{digits}f}"

    def limit(self, level):
        """The ln of the density is interpolated between the slices' middles."""
        edges, positions = self.profile.edges, np.linspace(0, 1, 2001)
        ln_densities = self.profile.log_masses - np.log(np.diff(edges))
        densities = np.exp(
            np.interp(positions, (edges[1:] + edges[:-1]) / 2, ln_densities - ln_densities.max())
        )
        prior = self.model.prior.pdf[self.scores.strength]
        return f"{prior.ppf(np.interp(level, densities.cumsum() / densities.sum(), positions)):.2f}"

    def goodness(self):
        """The model is taken as linear in the parameters, so the draws are brought close to the fit."""
        centre, covariance = self.profile.centres[0], self.profile.covariances[0]
        steps = np.random.default_rng(0).multivariate_normal(0 * centre, covariance, 300) / 100
        near = np.array([self.scores.values(centre + step) for step in steps])
        fit = assess(self.model, self.best, near)[0].whole_run
        fit = replace(fit, dof=fit.size - 100**2 * (fit.size - fit.dof))
        return f"{fit.chi2:.0f} / {fit.dof:.0f}"

    def noiseless_mocks(self):
        """Files that hold the best fit in place of the fitted data, with the same covariance."""
        self.model.logposterior(self.best)
        paths = {}
        for name, like in halo_likelihoods(self.model).items():
            data, model = like.sample.measurement, like.current_state["prediction"]
            probes = tuple(replace(probe, values=model[data.slices[probe.kind]]) for probe in data.probes)
            paths[name] = str(FOLDER / f"{name}.h5")
            save_measurement(replace(data, probes=probes), paths[name], overwrite=True)
        return paths


def row(options=None, terms=None, data=None, mock=False):
    sources = {name: data(name, one) if data else one for name, one in SAMPLES.items()}
    options = {"scale_cuts": CUTS} | (options or {})
    terms = {} if "probes" in options else CALIBRATION | (terms or {})
    in_gr = Posterior("GR", True, sources, options, terms)
    if mock:
        sources = in_gr.noiseless_mocks()
    cells = (
        ["", "", ""]
        if mock
        else [
            Posterior("GR", False, sources, options, terms).mean("S8"),
            in_gr.goodness(),
            in_gr.mean("shared_shear_bias", 2)
            if terms.get("shear_bias") == FREE_AMPLITUDE["shear_bias"]
            else "",
        ]
    )
    limits = {"fR": 0.95, "nDGP": 0.05}
    return cells + [
        Posterior(gravity, True, sources, options, terms).limit(level) for gravity, level in limits.items()
    ]


if __name__ == "__main__":
    logging.disable(logging.INFO)
    print("| | S8 without Planck | chi2 / dof in GR | shear bias | log10_fR0 < | log10_H0rc > |")
    with TemporaryDirectory() as name:
        FOLDER = Path(name)
        for label, variation in VARIATIONS.items():
            if not sys.argv[1:] or any(word in label for word in sys.argv[1:]):
                print(f"| {label} | {' | '.join(row(**variation))} |", flush=True)
