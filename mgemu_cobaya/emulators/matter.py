"""Matter power, growth and sigma(M) in all three gravities."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from mgemu_cobaya.cosmology import Cosmology
from mgemu_cobaya.emulators.linear import EIGHT_MPC, WINDOWS, LinearTheory, to_masses
from mgemu_cobaya.emulators.neutrinos import NEUTRINO_FILE, cold_matter
from mgemu_cobaya.emulators.nonlinear import NonlinearTheory
from mgemu_cobaya.emulators.weight_file import SHIPPED_WEIGHTS, Weights
from mgemu_cobaya.halos.growth import compton_wavenumber, dgp_beta
from mgemu_cobaya.halos.matter import MatterTables
from mgemu_cobaya.numerics.arrays import Array, read_only
from mgemu_cobaya.numerics.grids import LOG10_MASS, K

_ONE_AT_ALL_K = read_only(np.ones(K.size))
_ZERO_AT_ALL_MASSES = read_only(np.zeros(LOG10_MASS.size))

# Errors on non-linear scales: shares of the f(R) response, and of the linear response in nDGP.
_FR_ERROR, _FR_ERROR_PER_DEX, _DGP_ERROR = 0.05, 0.3, 0.1


class MatterEmulator:
    """Emulates CAMB, the growth equation, the FORGE simulations and our own runs.

    Parameters
    ----------
    weights
        From `training.matter.train_matter`. By default, those that ship with the package.
    folder
        Where to look for the fit of the neutrinos' effect. It depends on no simulation, so the shipped one
        serves any folder that has none.
    """

    def __init__(self, weights: Weights | None = None, folder: Path = SHIPPED_WEIGHTS) -> None:
        weights = weights or Weights.load(SHIPPED_WEIGHTS / "matter.h5")
        self.domain = weights.domain
        self._arrays = weights.arrays
        self.neutrino_file = (
            folder if (folder / NEUTRINO_FILE).exists() else SHIPPED_WEIGHTS
        ) / NEUTRINO_FILE
        neutrinos = Weights.load(self.neutrino_file).arrays
        self._neutrino_sigma8 = neutrinos["sigma8"].tolist()
        self._linear = LinearTheory(weights.arrays, neutrinos["power"].tolist())
        self._nonlinear = NonlinearTheory(weights.networks, weights.arrays["dgp_fading"])

    def predict(self, cosmology: Cosmology, z: float) -> MatterTables:
        """The caller checks that the point lies in `domain`."""
        cosmology = self.cold(cosmology)
        omegam, omegam_z = cosmology.omegam, cosmology.omegam_at(z)
        field = self._linear.field(cosmology, z)
        variance8 = field.variances.item(EIGHT_MPC)
        rows, taps = to_masses(omegam)
        ln_sigma_gr = np.correlate(field.ln_variances[rows], taps)
        if cosmology.log10_fR0 is not None:
            ln_compton = math.log(compton_wavenumber(omegam, cosmology.log10_fR0, z))
            ln_ratio, excess_rates = self._linear.fr_growth(omegam_z, ln_compton)
            ratio, rates = np.exp(ln_ratio), excess_rates + field.growth_rate
            variances = WINDOWS.dot(field.power * ratio * ratio)
            variance8 = variances.item(EIGHT_MPC)
            ln_sigma_ratio = np.correlate(np.log(variances[rows]), taps) - ln_sigma_gr
            ln_boost = self._nonlinear.fr(cosmology, omegam_z, field, ln_compton, ln_ratio + ln_ratio)
        elif cosmology.log10_H0rc is not None:
            ln_growth, rate = self._linear.dgp_growth(omegam_z, dgp_beta(omegam, cosmology.log10_H0rc, z))
            ratio, rates = _ONE_AT_ALL_K * math.exp(ln_growth), _ONE_AT_ALL_K * (field.growth_rate + rate)
            variance8 *= math.exp(2 * ln_growth)
            ln_sigma_ratio = _ZERO_AT_ALL_MASSES + ln_growth
            ln_boost = self._nonlinear.dgp(cosmology, omegam_z, field, 2 * ln_growth)
        else:
            ratio, rates = _ONE_AT_ALL_K, _ONE_AT_ALL_K * field.growth_rate
            ln_sigma_ratio = _ZERO_AT_ALL_MASSES
            ln_boost = self._nonlinear.gr(cosmology, omegam_z, field)
        return MatterTables(
            cosmology,
            z,
            linear_gr=read_only(field.power),
            nonlinear=read_only(field.power * np.exp(ln_boost)),
            growth_ratio=read_only(ratio),
            growth_rates=read_only(rates),
            ln_sigma_gr=read_only(ln_sigma_gr),
            ln_sigma_ratio=read_only(ln_sigma_ratio),
            growth_gr=field.growth,
            growth_rate_gr=field.growth_rate,
            sigma8_modified=math.sqrt(variance8),
            resolved_linear_gr=field.resolved_power,
            at=partial(self.predict, cosmology),
        )

    def cold(self, cosmology: Cosmology) -> Cosmology:
        """The baryons and cold dark matter, whose `omegam` and `S8` leave the neutrinos out."""
        return cold_matter(cosmology, self._neutrino_sigma8) if cosmology.mnu else cosmology

    def primordial_amplitude(self, cosmology: Cosmology) -> float:
        """The A_s, at k = 0.05 / Mpc, that gives the cosmology's sigma8."""
        return self._linear.primordial_amplitude(self.cold(cosmology))

    def perturbed(self, matter: MatterTables) -> list[MatterTables]:
        """The tables moved by each independent 1-sigma error of the non-linear power.

        The outer products of the shifts sum to the error covariance. Linear theory has no error to speak of.
        """
        modes = list(self._arrays["error_modes"])
        if matter.cosmology.gravity != "GR":
            modes.append(self._response_error(matter))
        return [replace(matter, nonlinear=read_only(matter.nonlinear * np.exp(mode))) for mode in modes]

    def _response_error(self, matter: MatterTables) -> Array:
        cosmology = matter.cosmology
        gr = self.predict(replace(cosmology, log10_fR0=None, log10_H0rc=None), matter.z)
        nonlinear_share = 1 - np.minimum(gr.linear_gr / gr.nonlinear, 1.0)
        if cosmology.log10_fR0 is None:
            return _DGP_ERROR * nonlinear_share * 2 * np.log(matter.growth_ratio)
        beyond = max(float(self._arrays["weakest_log10_fR0"]) - cosmology.log10_fR0, 0.0)
        share = math.hypot(_FR_ERROR, _FR_ERROR_PER_DEX * beyond)
        return share * nonlinear_share * np.log(matter.nonlinear / gr.nonlinear)
