"""The matter emulator against CAMB, the FORGE nodes and the project's own runs."""

from collections.abc import Callable

import numpy as np

from mgemu_cobaya.cosmology import Cosmology
from mgemu_cobaya.emulators.matter import MatterEmulator
from mgemu_cobaya.emulators.weight_file import Weights
from mgemu_cobaya.halos.measured import Simulation
from mgemu_cobaya.numerics.arrays import Array, rms
from mgemu_cobaya.numerics.grids import K
from mgemu_cobaya.training.matter_camb import resolved_spectra, run_camb, spectra
from mgemu_cobaya.training.matter_dgp import boost_residuals, measured_boosts, with_dgp_fading
from mgemu_cobaya.training.own_runs import own_runs

_LCDM_K_RANGE = (0.1, 2.0)  # h/Mpc: between our boxes' noise and their particles'


def linear_errors(weights: Weights, seed: int = 0, count: int = 6) -> Array:
    """Fractional errors against CAMB, in `count` random cosmologies that take two seconds each."""
    emulator, rng, errors = MatterEmulator(weights), np.random.default_rng(seed), []
    for _ in range(count):
        names = ("omegam", "h", "S8", "omegab", "ns")
        cosmology = Cosmology.from_parameters({name: rng.uniform(*weights.domain[name]) for name in names})
        redshifts = np.array([0.0, rng.uniform(*weights.domain["z"])])
        truth = resolved_spectra(spectra(run_camb(cosmology, redshifts), cosmology))
        kept = truth.k >= K[0]
        for z, power in zip(truth.z, truth.linear[:, kept], strict=True):
            errors.extend(emulator.predict(cosmology, z).linear_power(truth.k[kept]) / power - 1)
    return np.array(errors)


def own_run_errors(weights: Weights) -> dict[str, float]:
    """The rms errors of ln P against our runs, none of which the prediction was fitted to."""
    emulator, runs = MatterEmulator(weights), own_runs().having("power")
    boosts = measured_boosts(runs)
    lcdm: list[float] = []
    dgp: list[float] = []

    def chosen(keep: Callable[[Simulation], bool]) -> list:
        return [boost for boost in boosts if keep(boost[0])]

    for run in runs:
        if run.power and run.cosmology.gravity == "GR" and run.z > 1:
            kept = (run.power.k > _LCDM_K_RANGE[0]) & (run.power.k < _LCDM_K_RANGE[1])
            ours = emulator.predict(run.cosmology, run.z).nonlinear_power(run.power.k[kept])
            lcdm.extend(np.log(ours / run.power.values[kept]))
    in_dgp = chosen(lambda run: run.cosmology.gravity == "nDGP")
    for gr in dict.fromkeys(run.gr_cosmology for run, *_ in in_dgp):
        refitted = with_dgp_fading(weights, [boost for boost in in_dgp if boost[0].gr_cosmology != gr])
        left_out = [boost for boost in in_dgp if boost[0].gr_cosmology == gr]
        dgp.extend(boost_residuals(MatterEmulator(refitted), left_out))
    early = chosen(lambda run: run.cosmology.gravity == "fR" and run.z > 1)
    return {
        "LCDM power of our runs at z > 1, rms": rms(lcdm),
        "f(R) boost of our runs at z > 1, rms": rms(boost_residuals(emulator, early)),
        "nDGP boost of our runs left out, rms": rms(dgp),
        "nDGP boost of our runs left out, largest": float(np.abs(dgp).max()),
    }


def validate_matter(weights: Weights) -> dict[str, float]:
    """Fractional errors by name. Those of the FORGE nodes were measured in training."""
    linear, left_out = linear_errors(weights), weights.arrays["left_out_rms"]
    nodes = "non-linear power of FORGE nodes left out"
    return {
        "linear power against CAMB, rms": rms(linear),
        "linear power against CAMB, largest": float(np.abs(linear).max()),
        f"{nodes}, rms": rms(left_out),
        f"{nodes}, rms of the worst": float(left_out.max()),
        f"{nodes}, share inside 1 sigma": float(weights.arrays["left_out_coverage"]),
        **own_run_errors(weights),
    }
