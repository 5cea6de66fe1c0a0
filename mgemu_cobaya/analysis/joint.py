"""Several samples in one cosmology, for plain Python and for samplers that pass arrays of points."""

import math
from collections.abc import Callable, Iterable, Mapping
from itertools import starmap

import numpy as np
from numpy.typing import ArrayLike

from mgemu_cobaya.cosmology import OPTIONAL_PARAMETERS, Cosmology, OutsideDomainError
from mgemu_cobaya.halos.tables import HaloTables
from mgemu_cobaya.inference.likelihood import Comparison, Likelihood, Member, Result
from mgemu_cobaya.inference.model_error import ModelError
from mgemu_cobaya.numerics.arrays import Array, floats
from mgemu_cobaya.numerics.recent import Recent

Point = tuple[tuple[str, float], ...]


class Analysis:
    """The joint likelihood of samples and cluster counts. Only what a new point changes is recomputed.

    They share one model error. Their data are independent, unless they have parts of one covariance.

    Parameters
    ----------
    samples
        A `SampleLikelihood` or a `ClusterLikelihood`, or several under the prefixes of their parameters:
        `{"lowz_": ..., "cmass_": ...}`.
    """

    def __init__(self, samples: Likelihood | Mapping[str, Likelihood]) -> None:
        self.samples = dict(samples) if isinstance(samples, Mapping) else {"": samples}
        first = next(iter(self.samples.values()))
        if any(
            (s.gravity, s.emulator.files) != (first.gravity, first.emulator.files)
            for s in self.samples.values()
        ):
            raise ValueError(
                "the samples of one analysis must share their gravity, weights and halo_definition"
            )
        self._emulator = first.emulator
        self._cosmology_names = [*self._emulator.parameter_names(first.gravity), "mnu"]
        self._known = set(self._cosmology_names)
        self._required = self._known - set(OPTIONAL_PARAMETERS)
        self._keys = {
            prefix: {name: sample.shared_names.get(name, prefix + name) for name in sample.parameter_names}
            for prefix, sample in self.samples.items()
        }
        for prefix, sample in self.samples.items():
            self._known.update(self._keys[prefix].values())
            self._required.update(prefix + name for name in sample.required_parameters)
        self._runs: dict[frozenset[str], ModelError] = {}
        # Room for a chain's present point and its proposal.
        self._halos = Recent(
            self._compute_halos, 2 * sum(len(one.redshifts) for one in self.samples.values())
        )
        self._result = Recent(self._compute_result, 2 * len(self.samples))

    def predict(self, parameters: Mapping[str, ArrayLike]) -> Array:
        """The model of all the data.

        Parameters
        ----------
        parameters
            By name: the cosmology, and the parameters of each likelihood with its prefix. Each is a
            number or an array, and the arrays broadcast to a shape that is called `points` below.

        Returns
        -------
        ndarray
            Shape (*points, values): the likelihoods' data vectors, joined in order.
        """
        return self._map(parameters, lambda run, results: np.concatenate([one.prediction for one in results]))

    def log_likelihood(self, parameters: Mapping[str, ArrayLike]) -> Array:
        """ln L of all the data, up to a constant.

        Parameters
        ----------
        parameters
            By name: the cosmology, and the parameters of each likelihood with its prefix. Each is a
            number or an array, and the arrays broadcast to a shape that is called `points` below.

        Returns
        -------
        ndarray
            Shape (*points). It is -inf where a point is outside the domain.
        """
        return self._map(parameters, _log_likelihood, outside=-math.inf)

    def model_error(self, parameters: Iterable[str]) -> ModelError:
        """The error of a run that gives these parameters. Its `point` says where it is computed."""
        if (names := frozenset(parameters)) not in self._runs:
            if unknown := names - self._known:
                raise ValueError(f"unknown parameters: {', '.join(sorted(unknown))}")
            if missing := self._required - names:
                raise ValueError(f"missing parameters: {', '.join(sorted(missing))}")
            self._runs[names] = ModelError(
                [
                    Member(sample, prefix, [name for name, key in self._keys[prefix].items() if key in names])
                    for prefix, sample in self.samples.items()
                ]
            )
        return self._runs[names]

    def _map(
        self,
        parameters: Mapping[str, ArrayLike],
        combine: Callable[[ModelError, list[Result]], ArrayLike],
        outside: float | None = None,
    ) -> Array:
        run = self.model_error(parameters)
        cosmology_names = [name for name in self._cosmology_names if name in parameters]
        members = [
            (
                comparison,
                tuple(sample.redshifts),
                [(name, key) for name, key in self._keys[prefix].items() if key in parameters],
            )
            for comparison, (prefix, sample) in zip(run.comparisons, self.samples.items(), strict=True)
        ]
        points = np.stack(np.broadcast_arrays(*starmap(floats, parameters.items())), axis=-1)
        results = []
        for values in points.reshape(-1, len(parameters)).tolist():
            point = dict(zip(parameters, values, strict=True))
            cosmology = tuple((name, point[name]) for name in cosmology_names)
            try:
                of_samples = [
                    self._result.get(
                        comparison, redshifts, cosmology, tuple((name, point[key]) for name, key in names)
                    )
                    for comparison, redshifts, names in members
                ]
                results.append(combine(run, of_samples))
            except OutsideDomainError:
                if outside is None or any(map(math.isnan, values)):
                    raise
                results.append(outside)
        array = np.array(results)
        return array.reshape(points.shape[:-1] + array.shape[1:])[()]

    def _compute_halos(self, cosmology: Point, z: float) -> HaloTables:
        return self._emulator.predict(Cosmology.from_parameters(dict(cosmology)), z)

    def _compute_result(
        self, comparison: Comparison, redshifts: tuple[float, ...], cosmology: Point, own: Point
    ) -> Result:
        return comparison.evaluate([self._halos.get(cosmology, z) for z in redshifts], dict(own))


def _log_likelihood(run: ModelError, results: list[Result]) -> float:
    return sum(result.log_likelihood for result in results) + run.coupling(results)
