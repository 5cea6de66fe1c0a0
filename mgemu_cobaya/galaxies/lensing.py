"""What the redshifts of lenses and sources do to a measured DeltaSigma. docs/lensing.md has the equations."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mgemu_cobaya.cosmology import HUBBLE_DISTANCE, comoving_distance
from mgemu_cobaya.halos.matter import MatterTables
from mgemu_cobaya.numerics.arrays import Array, floats, read_only
from mgemu_cobaya.numerics.grids import LN_K_STEP, K
from mgemu_cobaya.numerics.recent import Recent

MAX_REDSHIFTS = 5000  # rows of an n(z)
_FURTHEST = 20.0
_NOISE = 0.05  # An n(z) from cross-correlations can dip below zero, by up to this share of its integral.
_FEWEST_BEHIND = 0.01  # With a smaller share of the sources behind the lenses, there is no signal to fit.
_LENS_PLANES = 16
_Z = np.expm1(np.linspace(0, math.sqrt(math.log(2 + _FURTHEST)), 96) ** 2)  # where distances are tabulated

# Shares t of the way to a lens. They are spaced as `K` is, so P(k / t) is P moved by whole nodes.
_SHARES = np.exp(-LN_K_STEP * np.arange(64))
# The trapezoid rule in ln t, with Gregory's correction for the slope of the integrand at t = 1.
_PATH = LN_K_STEP * _SHARES * (1 - _SHARES) * np.r_[1, 13 / 12, np.ones(_SHARES.size - 2)]
_EPOCHS = np.array([0.2, 0.6, 1.0])  # where the matter's spectrum is computed, as shares of the lenses' z
_TO_PARABOLA = np.linalg.inv(np.vander(_EPOCHS, increasing=True))


def checked_distribution(name: str, distribution: ArrayLike) -> Array:
    """Shape (2, redshifts): increasing redshifts, and n(z) at each in any normalisation."""
    array = np.array(floats(name, distribution))
    if array.ndim != 2 or len(array) != 2 or not 1 < array.shape[1] <= MAX_REDSHIFTS:
        raise ValueError(f"{name} must be (z, n(z)) at 2 to {MAX_REDSHIFTS} redshifts, not {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds a NaN or an infinity")
    if not (np.diff(array[0]) > 0).all() or array[0, 0] < 0 or array[0, -1] > _FURTHEST:
        raise ValueError(f"the redshifts of {name} must increase, and lie between 0 and {_FURTHEST:g}")
    counts = array[1] * np.gradient(array[0])
    if not -counts[counts < 0].sum() < _NOISE * counts.sum():
        raise ValueError(f"{name} is zero or negative in too much of its range to be a distribution")
    return read_only(array)


class Planes(NamedTuple):
    """Increasing redshifts, and the share of the galaxies at each."""

    z: Array
    shares: Array

    @classmethod
    def of(cls, redshifts: float | Array) -> "Planes":
        """From one redshift or a `checked_distribution`, each row of which stands for the bin around it."""
        if not isinstance(redshifts, np.ndarray):
            return cls(np.array([redshifts]), np.ones(1))
        z, counts = redshifts[0], redshifts[1] * np.gradient(redshifts[0])
        return cls(z[counts != 0], counts[counts != 0] / counts.sum())

    @property
    def mean(self) -> float:
        return float(self.shares @ self.z)

    def grouped(self, count: int) -> "Planes":
        """As at most `count` planes of about equal share, each at its galaxies' mean redshift."""
        z, shares = self.z[self.shares > 0], self.shares[self.shares > 0]
        groups = np.unique((count * (shares.cumsum() - shares / 2)).astype(int), return_inverse=True)[1]
        totals = np.bincount(groups, shares)
        return Planes(np.bincount(groups, shares * z) / totals, totals / totals.sum())


class _Geometry(NamedTuple):
    """Of one omegam and one shift of the sources.

    Attributes
    ----------
    distances, lenses
        Comoving distances at `_Z`, and of the lens planes.
    knots, efficiencies
        The mean over the sources of max(0, 1 - chi / chi_s) is linear in chi between these.
    """

    distances: Array
    lenses: Array
    knots: Array
    efficiencies: Array

    def efficiency(self, distance: Array) -> Array:
        return np.interp(distance, self.knots, self.efficiencies)


class Lensing:
    """Lenses around the redshift `z`, and their sources.

    Parameters
    ----------
    sources, lenses
        One redshift, or a `checked_distribution`. By default the lenses all lie at `z`.
    reference_omegam
        That of the critical density by which the survey multiplied its shears. By default, the true one.
    """

    def __init__(
        self,
        z: float,
        sources: float | Array,
        lenses: Array | None = None,
        reference_omegam: float | None = None,
    ) -> None:
        self._z, self._reference_omegam, self._sources = z, reference_omegam, Planes.of(sources)
        planes = Planes.of(z if lenses is None else lenses).grouped(_LENS_PLANES)
        self._lenses = Planes(np.maximum(planes.z, _Z[1]), planes.shares)  # Sigma_crit is infinite at z = 0.
        if not self._sources.shares[self._sources.z > max(z, self._lenses.mean)].sum() > _FEWEST_BEHIND:
            raise ValueError(
                f"the sources, at a mean redshift of {self._sources.mean:.3g}, must lie behind the lenses "
                f"at z = {z:g}"
            )
        # A chain goes back and forth between its present point and a proposed one.
        self._distances = Recent(self._compute_distances, size=4)
        self._geometry = Recent(self._compute_geometry, size=8)
        self._weights = Recent(self._compute_weights, size=4)
        self._spectra = Recent(self._compute_spectra, size=4)
        self._effects = Recent(self._compute_effects, size=4)

    def effects(self, matter: MatterTables, shift: float, slope: float) -> tuple[float, Array]:
        """The factor on the lenses' own signal, and the spectrum on `K` to add to P_gm after that.

        Both leave out the `calibration` of unshifted sources. `slope` is that of the lenses' counts.
        """
        return self._effects.get(matter, shift, slope)

    def calibration(self, omegam: float, shift: float = 0.0) -> float:
        """The measured DeltaSigma over the true one, if the sources lie `shift` further in redshift."""
        true = self._geometry.get(omegam, shift)
        inverse_critical = (1 + self._lenses.z) * true.lenses * true.efficiency(true.lenses)
        return float(self._weights.get(self._reference_omegam or omegam).dot(inverse_critical))

    def magnification(self, matter: MatterTables, shift: float = 0.0) -> Array:
        """On `K`: the P_gm whose DeltaSigma is what magnification adds, for each unit of slope above 1."""
        omegam = matter.cosmology.total_omegam
        true = self._geometry.get(omegam, shift)
        distances = np.multiply.outer(true.lenses, _SHARES)
        weights = self._weights.get(self._reference_omegam or omegam) * true.lenses**3
        kernel = weights[:, None] * true.efficiency(distances) * _PATH
        # (1 + z)^2 P(k, z) changes slowly, and is taken as a parabola in z.
        z = np.interp(distances, true.distances, _Z) / max(self._z, _Z[1])
        total = np.zeros(K.size)
        for coefficient in self._spectra.get(matter):
            total += np.correlate(coefficient, kernel.sum(axis=0))
            kernel *= z
        # Smooth neutrinos bend no light, so the density is that of the cold matter, as `matter` is.
        return 3 * matter.cosmology.omegam / HUBBLE_DISTANCE**2 * total

    def _compute_effects(self, matter: MatterTables, shift: float, slope: float) -> tuple[float, Array]:
        omegam = matter.cosmology.total_omegam
        unshifted = self.calibration(omegam)
        added = (
            np.zeros(K.size) if slope == 1 else (slope - 1) / unshifted * self.magnification(matter, shift)
        )
        return self.calibration(omegam, shift) / unshifted, read_only(added)

    def _compute_spectra(self, matter: MatterTables) -> Array:
        """The parabola's three coefficients on `K`, followed by zeros for the wavenumbers beyond."""
        spectra = np.zeros((3, K.size + _SHARES.size - 1))
        for row, one in zip(
            spectra, (*map(matter.at, (_EPOCHS[:-1] * matter.z).tolist()), matter), strict=True
        ):
            row[: K.size] = (1 + one.z) ** 2 * one.nonlinear
        return _TO_PARABOLA.dot(spectra)

    def _compute_distances(self, omegam: float) -> tuple[Array, Array]:
        both = comoving_distance(omegam, np.append(_Z, self._lenses.z))
        return both[: _Z.size], both[_Z.size :]

    def _compute_geometry(self, omegam: float, shift: float) -> _Geometry:
        distances, lenses = self._distances.get(omegam)
        sources = np.interp(np.maximum(self._sources.z + shift, _Z[1]), _Z, distances)
        shares = self._sources.shares[::-1]
        behind, inverse = shares.cumsum()[::-1], (shares / sources[::-1]).cumsum()[::-1]
        return _Geometry(
            distances, lenses, np.append(0.0, sources), np.append(1.0, behind - sources * inverse)
        )

    def _compute_weights(self, omegam: float) -> Array:
        """Each lens plane's share of the signal, times the Sigma_crit that the survey gave it.

        A lens has sources in a ring in proportion to 1 / chi^2, and each pair has the weight Sigma_crit^-2.
        """
        assumed = self._geometry.get(omegam, 0.0)
        strengths = (1 + self._lenses.z) * assumed.efficiency(assumed.lenses)
        return self._lenses.shares * strengths / assumed.lenses / self._lenses.shares.dot(strengths**2)
