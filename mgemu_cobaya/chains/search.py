"""Where a posterior lies: least-squares fits across the whole range of the strength of gravity.

Towards GR a posterior is a long shelf, and a second mode can sit at the strong end. A single local fit
finds only one of them. The fits are in normal scores, so each lies inside every prior.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from cobaya.model import Model
from numpy.typing import NDArray
from scipy.linalg import block_diag
from scipy.optimize import least_squares, minimize
from scipy.special import log_softmax, ndtri, softmax

from mgemu_cobaya.chains.residuals import own_likelihoods, rough, whitened
from mgemu_cobaya.chains.scores import Scores, beyond_priors
from mgemu_cobaya.chains.steps import derivative_steps
from mgemu_cobaya.chains.strength_prior import sampled_behind
from mgemu_cobaya.connectors.cobaya.theory import HaloTheory
from mgemu_cobaya.numerics.arrays import Array

Residuals = Callable[[Sequence[Any]], Array]

_SLICES = 10
_CUTS = 8  # of a slice into three
_HEAVIEST = 0.3  # the share of the posterior over which a slice is cut
_NEGLIGIBLE = 1e-4  # and under which a peak is left unresolved
_DRAWS = 24  # of each likelihood's own parameters, for one start
_STEP, _WIDE_STEP = 1e-4, 3e-3
_MOST_SATELLITES = 0.85  # With a larger share of satellites, no real sample is being described.
_WALL = 100.0
_VALLEY = 2.0  # in ln density, below the peaks on both sides


@dataclass(frozen=True)
class Profile:
    """A posterior as one Gaussian in normal scores for each slice of the prior on the strength of gravity.

    A run that does not sample the strength has one slice.

    Attributes
    ----------
    edges
        Shape (slices + 1,): cumulative probabilities of that prior.
    centres, covariances
        Shapes (slices, parameters) and (slices, parameters, parameters), at each slice's middle strength.
    log_masses
        Shape (slices,): ln of each slice's evidence, in Laplace's approximation.
    """

    edges: Array
    centres: Array
    covariances: Array
    log_masses: Array

    @property
    def weights(self) -> Array:
        return softmax(self.log_masses)

    @property
    def flattened(self) -> Array:
        """Weights that favour the lesser modes, and give every slice a little."""
        return 0.9 * softmax(self.log_masses / 3) + 0.1 * np.diff(self.edges)

    @property
    def log_densities(self) -> Array:
        """Shape (slices,), up to a constant."""
        return self.log_masses - np.log(np.diff(self.edges))

    @property
    def best(self) -> int:
        """The slice with the highest density."""
        return int(np.argmax(self.log_densities))

    @property
    def weight_of_second_mode(self) -> float:
        """The most weight that lies on the lighter side of a valley."""
        densities, weights = self.log_densities, self.weights
        peaks = np.minimum(np.maximum.accumulate(densities), np.maximum.accumulate(densities[::-1])[::-1])
        below = weights.cumsum() - weights / 2
        return float(np.minimum(below, 1 - below)[densities < peaks - _VALLEY].max(initial=0))

    def draw(self, counts: NDArray[np.int64], strength: int | None, rng: np.random.Generator) -> Array:
        """Scores of shape (sum of counts, parameters): `counts[i]` from slice i, in order."""
        slices = np.repeat(np.arange(len(counts)), counts)
        variances, axes = np.linalg.eigh(self.covariances)
        factors = axes * np.sqrt(np.maximum(variances, 0))[:, None]
        noise = rng.standard_normal(self.centres[slices].shape)
        scatter = np.concatenate([noise[slices == i] @ factor.T for i, factor in enumerate(factors)])
        # The centre moves with the strength within a slice too.
        return self.centre_at(rng.uniform(self.edges[slices], self.edges[slices + 1]), strength) + scatter

    def centre_at(self, positions: Array, strength: int | None) -> Array:
        """Scores of shape (..., parameters): the fits at these cumulative probabilities of the strength."""
        middles = (self.edges[1:] + self.edges[:-1]) / 2
        scores = np.stack([np.interp(positions, middles, column) for column in self.centres.T], axis=-1)
        if strength is not None:
            scores[..., strength] = ndtri(positions)
        return scores


@dataclass(frozen=True)
class _Fit:
    centre: Array
    covariance: Array
    log_density: float  # of the strength, with the other parameters integrated out


def search(model: Model, rng: np.random.Generator) -> Profile:
    """Profile the posterior over the strength of gravity, from several starts at each end of its prior.

    Components from other packages give no residuals, and nor do the run's priors under `prior:`. The
    parameters on which they depend start from their `ref`, and are fitted by a quasi-Newton method.
    """
    fitter = _Fitter(model, rng)
    edges = np.linspace(0, 1, 2 if fitter.strength is None else _SLICES + 1)
    middles = (edges[1:] + edges[:-1]) / 2
    # Each end's best mode is followed to the other end, and each slice keeps the better of the two.
    upwards, downwards = fitter.follow(middles), fitter.follow(middles[::-1])[::-1]
    fits = [_better(*pair) for pair in zip(upwards, downwards, strict=True)]

    def log_masses() -> Array:
        return np.array([fit.log_density for fit in fits]) + np.log(np.diff(edges))

    if not np.isfinite(log_masses()).any():
        raise ValueError("the posterior is zero wherever it was tried: check the priors and each `ref`")
    for _ in range(0 if fitter.strength is None else _CUTS):
        if (i := _coarsest(log_masses(), np.diff(edges))) is None:
            break
        sixths = np.linspace(edges[i], edges[i + 1], 7)
        below, above = (fitter.fit(fits[i].centre, middle) for middle in sixths[[1, 5]])
        fits[i : i + 1] = [below, fits[i], above]
        edges = np.insert(edges, i + 1, sixths[[2, 4]])
    centres, covariances = np.array([fit.centre for fit in fits]), np.array([fit.covariance for fit in fits])
    return Profile(edges, centres, covariances, log_masses())


def _coarsest(log_masses: Array, widths: Array) -> int | None:
    """The slice to cut next: a heavy one, or one that may hide a narrow peak."""
    log_weights = np.maximum(log_softmax(log_masses), -1e6)
    densities = np.pad(log_weights - np.log(widths), 1, mode="edge")
    falls = densities[1:-1] - np.array([densities[:-2], densities[2:]])
    # Within its slice, a peak can rise by half of the fall to a neighbour.
    is_sharp = (falls.min(axis=0) >= 0) & (falls.max(axis=0) > 2)
    at_most = log_weights + is_sharp * falls.max(axis=0) / 2
    wanted = np.flatnonzero(at_most > np.log(np.where(is_sharp, _NEGLIGIBLE, _HEAVIEST)))
    return int(wanted[at_most[wanted].argmax()]) if wanted.size else None


def _better(*fits: _Fit) -> _Fit:
    return max(fits, key=lambda fit: fit.log_density)


class _Fitter:
    def __init__(self, model: Model, rng: np.random.Generator) -> None:
        self._model, self._rng, self._scores = model, rng, Scores(model)
        self.strength = self._scores.strength
        self._likelihoods = own_likelihoods(model)
        derived = list(model.parameterization.derived_params())
        self._satellites = [i for i, name in enumerate(derived) if name.endswith("satellite_fraction")]

        users = [frozenset(model.sampled_dependence[name]) for name in self._scores.names]
        ours = {*self._likelihoods, *(one for one in model.theory.values() if isinstance(one, HaloTheory))}
        others = {self.strength, *_pulled_by_priors(model, self._scores)}
        free = [i for i, group in enumerate(users) if group and group <= ours and i not in others]
        # The cheap parameters come first, while Cobaya still holds the present cosmology.
        self._free = sorted(free, key=lambda i: len(users[i]))
        own = dict.fromkeys(users[i] for i in self._free if users[i].isdisjoint(model.theory.values()))
        self._blocks = [[i for i in self._free if users[i] == group] for group in own]

        self._reference, spreads = _reference(model, self._scores)
        self._foreign = [i for i in range(len(users)) if i not in free and i != self.strength]
        self._foreign_steps = spreads[self._foreign]

    def follow(self, positions: Array) -> list[_Fit]:
        """The best of several fits at the first position, followed through the others."""
        starts = [self._rough_fit(self._start(spread), positions[0]) for spread in (0.0, 0.7)]
        fits = [_better(*(self.fit(start, positions[0]) for start in starts))]
        for position in positions[1:]:
            fits.append(self.fit(fits[-1].centre, position))
        return fits

    def fit(self, start: Array, position: float) -> _Fit:
        """At the strength that has this cumulative probability under its prior."""
        centre, slopes = self._least_squares(whitened, start, position)
        root = np.linalg.cholesky(np.linalg.inv(slopes.T @ slopes))
        if self._foreign and np.isfinite(self._log_density(centre)):
            self._measure_foreign_steps(centre)
            axes = self._axes(root)
            found = minimize(
                lambda step: min(-self._log_density(centre + axes @ step), 1e30),
                np.zeros(axes.shape[1]),
                method="L-BFGS-B",
                options={"eps": 0.01, "gtol": 0.1, "maxiter": 30},
            )
            centre = centre + axes @ found.x
        axes = self._axes(root)
        volume = np.log([*root.diagonal(), *self._foreign_steps]).sum()
        return _Fit(centre, axes @ axes.T, self._log_density(centre) + volume)

    def _log_density(self, scores: Array) -> float:
        """Of the scores, but for the strength's."""
        result = self._model.logposterior(self._scores.values(scores))
        fitted = scores[self._free + self._foreign]
        return beyond_priors(result) - float(fitted @ fitted) / 2

    def _axes(self, root: Array) -> Array:
        """Shape (parameters, fitted): independent one-sigma steps. `root` has those of the least squares."""
        axes = np.zeros((len(self._reference), len(self._free + self._foreign)))
        axes[self._free + self._foreign] = block_diag(root, np.diag(self._foreign_steps))
        return axes

    def _measure_foreign_steps(self, centre: Array) -> None:
        """Bring each near its error with the other parameters held, by the curvature over the last step."""
        here = self._log_density(centre)
        steps = np.eye(centre.size)[self._foreign] * self._foreign_steps[:, None]
        falls = [2 * here - self._log_density(centre + s) - self._log_density(centre - s) for s in steps]
        self._foreign_steps = np.clip(self._foreign_steps / np.sqrt(np.clip(falls, 0.01, 1e4)), 1e-9, 1)

    def _rough_fit(self, start: Array, position: float) -> Array:
        return self._least_squares(rough, start, position)[0]

    def _start(self, spread: float) -> Array:
        """A cosmology near the reference, and for each likelihood the best of some draws from its priors."""
        start = self._reference.copy()
        start[self._free] += spread * self._rng.standard_normal(len(self._free))
        for block in self._blocks:
            draws = np.tile(start, (_DRAWS, 1))
            draws[1:, block] = 0.7 * self._rng.standard_normal((_DRAWS - 1, len(block)))
            start = min(draws, key=self._rough_cost)
        return start

    def _rough_cost(self, scores: Array) -> float:
        residuals = self._residuals(rough, scores)
        return np.inf if residuals is None else float(residuals @ residuals)

    def _residuals(self, of_likelihoods: Residuals, scores: Array) -> Array | None:
        """Those of the data, of the priors, and of a wall against implausible occupations."""
        result = self._model.logposterior(self._scores.values(scores))
        if not np.isfinite(result.logpost):
            return None
        excess = np.take(result.derived, self._satellites) - _MOST_SATELLITES if self._satellites else []
        of_data = of_likelihoods(self._likelihoods)
        return np.concatenate([of_data, scores[self._free], _WALL * np.maximum(excess, 0)])

    def _least_squares(self, of_likelihoods: Residuals, start: Array, position: float) -> tuple[Array, Array]:
        """The fitted scores, and the residuals' derivatives there."""
        start, unit = start.copy(), np.eye(len(self._free))
        if self.strength is not None:
            start[self.strength] = ndtri(position)
        first = self._residuals(of_likelihoods, start)
        if first is None or not self._free:
            return start, unit

        def moved(step: Array) -> Array:
            scores = start.copy()
            scores[self._free] += step
            return scores

        def residuals(step: Array) -> Array:
            found = self._residuals(of_likelihoods, moved(step))
            return np.full(first.size, np.nan) if found is None else found

        def slopes(step: Array) -> Array:
            here = residuals(step)
            changes = np.column_stack([residuals(step + axis) - here for axis in np.diag(sizes)])
            # Beside a region of zero posterior, only the prior is known.
            changes[:, np.isnan(changes[0])] = 0
            changes[prior_rows] = np.diag(sizes)
            return changes / sizes

        sizes = derivative_steps(self._model, _STEP, _WIDE_STEP)[self._free]
        prior_rows = np.arange(first.size - len(self._satellites))[-len(unit) :]
        found = least_squares(residuals, 0 * unit[0], slopes, ftol=1e-3, max_nfev=40)
        return moved(found.x), found.jac


def _pulled_by_priors(model: Model, scores: Scores) -> list[int]:
    """The indices of the parameters of those priors under `prior:` that are more than a wall."""
    draws = scores.values(np.random.default_rng(0).standard_normal((_DRAWS, len(scores.names))))
    logs = np.array([model.prior.logps_external(model.parameterization.to_input(draw)) for draw in draws])
    names = [
        name
        for prior, column in zip(model.prior.external.values(), logs.T, strict=True)
        if np.unique(column[np.isfinite(column)]).size > 1
        for name in prior.params
    ]
    return list(map(scores.names.index, sampled_behind(model.parameterization, *names)))


def _reference(model: Model, scores: Scores) -> tuple[Array, Array]:
    """The middle and the spread of each `ref`, or else of the prior, as scores."""
    ranges = []
    for name, ref, prior in zip(scores.names, model.prior.ref_pdf, model.prior.pdf, strict=True):
        if not isinstance(ref, Real) or math.isnan(ref):
            ranges.append((prior if isinstance(ref, Real) else ref).ppf([0.16, 0.5, 0.84]))
        else:
            width = model.parameterization.sampled_params_info()[name].get("proposal") or prior.std() / 10
            ranges.append(ref + width * np.array([-1, 0, 1]))
    below, middle, above = scores.of(np.transpose(ranges))
    return np.clip(middle, -3, 3), np.clip((above - below) / 2, 1e-6, 1)
