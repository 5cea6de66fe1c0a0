"""The clustering of haloes in all three gravities: a baseline, times an LCDM network, times a response."""

from functools import cache

import numpy as np

from mgemu_cobaya.emulators import clustering_formulae as formulae
from mgemu_cobaya.emulators.clustering_formulae import BIAS, COEFFICIENTS, EXCLUSION, N_OUTPUTS, SAME_MASS
from mgemu_cobaya.emulators.network import side_by_side
from mgemu_cobaya.emulators.weight_file import Weights
from mgemu_cobaya.halos.abundance import Abundance
from mgemu_cobaya.halos.clustering import R_GRID, HaloClustering, to_fourier
from mgemu_cobaya.halos.fits.tinker10 import tinker10_bias
from mgemu_cobaya.halos.matter import MatterTables
from mgemu_cobaya.halos.pairs import PAIRS
from mgemu_cobaya.numerics.arrays import Array, read_only
from mgemu_cobaya.numerics.grids import LOG10_MASS, Grid, K
from mgemu_cobaya.numerics.hankel import correlation_spline

# Outside these wavenumbers, the smoothed spectrum adds nothing to xi.
_SMOOTHED = slice(*np.searchsorted(K, [0.001, 40.0]))
# Judgements of what all our runs may share: 1% in the bias on all scales, and on large scales alone.
_SUITE_ERRORS = np.zeros((2, N_OUTPUTS))
_SUITE_ERRORS[:, BIAS], _SUITE_ERRORS[1, COEFFICIENTS] = 0.01, -0.02
# A share of the learnt response. It is a judgement: our runs only approximate the screening inside haloes.
_RESPONSE_ERROR = 0.2
# The lightest nodes are far apart, and a spline would ring between them.
_TO_MASSES = np.where(
    LOG10_MASS[:, None] < PAIRS.grid.nodes[2],
    Grid(PAIRS.grid.nodes, degree=1).matrix(LOG10_MASS),
    PAIRS.grid.matrix(LOG10_MASS),
)

# The functions of mass are 1, beta and q. The tables' distinct entries are named for what they multiply.
_ONE_ONE, _ONE_BETA, _BETA_BETA, _ONE, _BETA, _Q, _Q_Q, _NONE = range(8)
_HH = np.array([[_ONE_ONE, _ONE_BETA, _NONE], [_ONE_BETA, _BETA_BETA, _NONE], [_NONE, _NONE, _Q_Q]])
_HM = slice(_ONE, _Q_Q)
_LINEAR_PART = np.eye(_NONE + 1, 3)  # of each entry, in terms of `biased_spectra`
_LINEAR_PART[_ONE, 0] = _LINEAR_PART[_BETA, 1] = 1.0
_ONES, _ZEROS = np.ones(K.size), np.zeros(K.size)


@cache
def _to_real() -> Array:
    return read_only(correlation_spline()(R_GRID.nodes)[:, _SMOOTHED].copy())


def to_real_space(spectra: Array) -> Array:
    """From `K` to `R_GRID`, for `biased_spectra`."""
    return np.matvec(_to_real(), spectra[..., _SMOOTHED])


class ClusteringEmulator:
    """The bias, xi_hh and the 2-halo part of xi_hm.

    Parameters
    ----------
    weights
        From `training.clustering.train_clustering`.
    """

    def __init__(self, weights: Weights) -> None:
        self.domain, self._arrays = weights.domain, weights.arrays
        self.constants = formulae.Constants(
            *(float(self._arrays[name]) for name in formulae.Constants._fields)
        )
        gr = weights.networks["GR"]
        self._networks = {
            name: (gr if name == "GR" else side_by_side(gr, network)).for_rows(PAIRS.lighter.size)
            for name, network in weights.networks.items()
        }

    def predict(self, matter: MatterTables, abundance: Abundance) -> HaloClustering:
        """The caller checks that the point lies in `domain`."""
        lcdm, response = self.corrections(matter, abundance)
        return self.corrected(matter, abundance, lcdm + response)

    def corrections(self, matter: MatterTables, abundance: Abundance) -> tuple[Array, Array]:
        """Shape (pair, output): ln of the factors learnt in LCDM, and of their response to gravity."""
        inputs, envelope = formulae.pair_inputs(matter, abundance)
        # Stored by columns, so that NumPy's loops over each output are long ones.
        outputs = np.asfortranarray(self._networks[matter.cosmology.gravity](inputs))
        return outputs[:, :N_OUTPUTS], envelope * outputs[:, -N_OUTPUTS:]

    def corrected(self, matter: MatterTables, abundance: Abundance, corrections: Array) -> HaloClustering:
        """The baseline, with these `corrections`."""
        c, omegam_z = self.constants, matter.cosmology.omegam_at(matter.z)
        spectra = formulae.biased_spectra(matter, c.level_k)
        linear = _LINEAR_PART.dot(to_real_space(spectra))
        zeta_hh, zeta_hm, quadratic = formulae.radial_factors(linear[_ONE], omegam_z, c)
        xi = linear * zeta_hh
        xi[_HM] = linear[_HM] * zeta_hm
        xi[_Q_Q], xi[_Q] = c.hh_quadratic * quadratic, c.hm_quadratic * quadratic
        # Only the change goes through the coarse radii, so the BAO pass untouched.
        power = (xi - linear).dot(to_fourier())
        power += _LINEAR_PART.dot(spectra)

        factors = np.exp(corrections)
        learnt = _TO_MASSES.dot(factors[:, BIAS].take(SAME_MASS))
        tinker = tinker10_bias(abundance.ln_sigma, omegam_z)
        beta, q = formulae.biases(tinker, learnt, matter.growth_ratio.item(formulae.TRANSITION_K), c)
        radii = formulae.exclusion_scale(omegam_z, c) * formulae.lagrangian_sums(matter)
        return HaloClustering(
            mass_factors=read_only(np.array((_ONES[: beta.size], beta, q))),
            linear_bias=read_only(np.array((_ONES, 1.0 / matter.growth_ratio, _ZEROS))),
            power_far=read_only(power.take(_HH, axis=0)),
            xi_far=read_only(xi.take(_HH, axis=0)),
            power_hm=read_only(power[_HM]),
            xi_hm=read_only(xi[_HM]),
            scale_dependence=read_only(formulae.scale_dependence(matter, factors[:, COEFFICIENTS])),
            exclusion_radii=read_only(radii * factors[:, EXCLUSION]),
            exclusion_sharpness=c.exclusion_sharpness,
        )

    def perturbed(self, matter: MatterTables, abundance: Abundance) -> list[HaloClustering]:
        """The clustering moved by each independent 1-sigma error. Those of the response vanish with it."""
        inputs, envelope = formulae.pair_inputs(matter, abundance)
        lcdm, response = self.corrections(matter, abundance)
        profiles, gravity = formulae.shift_profiles(inputs), matter.cosmology.gravity
        shifts = [*(profiles @ self._arrays["GR_errors"]), *_SUITE_ERRORS]
        if gravity != "GR":
            shifts += [
                *(envelope * (profiles @ self._arrays[f"{gravity}_errors"])),
                _RESPONSE_ERROR * response,
            ]
        return [self.corrected(matter, abundance, lcdm + response + shift) for shift in shifts]
