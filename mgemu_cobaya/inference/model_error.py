"""The model's error in a whole run: the emulators', which is one for all data, and the galaxies' unknowns.

Its modes hardly change across a posterior, so they are computed at one reference point. The exception is the
strength of gravity: the error of the response vanishes towards GR, and a limit on gravity depends on that.
"""

import logging
import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from mgemu_cobaya.cosmology import GRAVITY_PARAMETER, Cosmology
from mgemu_cobaya.halos.tables import HaloTables
from mgemu_cobaya.inference.correlation import decorrelated
from mgemu_cobaya.inference.coupling import Coupling, half_ln_det
from mgemu_cobaya.inference.joint_covariance import describe_correlations, with_correlations
from mgemu_cobaya.inference.likelihood import Errors, Inputs, Member, Parameters, Result, use_velocities
from mgemu_cobaya.inference.reference_point import (
    Point,
    Reference,
    ReferenceFit,
    own_parameters,
    with_unknowns,
)
from mgemu_cobaya.inference.unknowns import GALAXY_PRIORS, UNKNOWNS
from mgemu_cobaya.numerics.arrays import Array

_NEGLIGIBLE = 0.003  # A combination of the unknowns is dropped below this share of the data's error.


class ModelError:
    """The likelihoods of one run, under the error that they share. Those with `model_error` off share none.

    Attributes
    ----------
    comparisons
        For each member, what computes its `Result`.
    is_coupled, coupled
        Whether the joint ln L is more than the sum of theirs, and for each member whether it takes part.
    point
        Where the error is computed: the cosmology, and the members' parameters with their prefixes.
    marginalised
        For each prefix, the unknowns that are marginalised, and that matter to its probes.
    """

    def __init__(self, members: Sequence[Member]) -> None:
        # The fit and its draws depend on the members' order, which a run file's must not set.
        sharing = [i for i, member in enumerate(members) if member.likelihood.model_error]
        sharing.sort(key=lambda i: _rank(members[i]))
        self._members = [members[i] for i in sharing]
        self.point: Point = {}
        self._fitted: Point = {}  # with the unknowns, and perhaps a strength of gravity
        self.marginalised: dict[str, list[str]] = {}
        found = dict(zip(sharing, self._find_errors() if sharing else (), strict=True))
        errors = with_correlations(members, [found.get(i) for i in range(len(members))])
        self.comparisons = [one.under(own) for (one, *_), own in zip(members, errors, strict=True)]
        self.coupled = [bool(own and own.is_coupled) for own in errors]
        self.is_coupled = any(self.coupled)
        self._correlated = describe_correlations(members, errors)
        self._coupling = Coupling(_half_ln_det_in_gr(members, errors))

    def coupling(self, results: Sequence[Result]) -> float:
        """What to add to the sum of the members' ln L, given their results at one point."""
        if not self.is_coupled:
            return 0.0
        apart = sum([result.log_likelihood for result in results if result.summary])
        return self._coupling.log_likelihood([result.summary for result in results if result.summary]) - apart

    def describe(self) -> list[str]:
        """Lines for a run's log."""
        point = ", ".join(f"{name} = {value:.5g}" for name, value in self._fitted.items())
        lines = [f"The model error is computed at {point}"] if point else []
        for prefix, unknowns in self.marginalised.items():
            names = {name for member in self._members if member.prefix == prefix for name in member.names}
            priors = ", ".join(
                f"{prefix}{name} in [{GALAXY_PRIORS[name].lowest:.3g}, {GALAXY_PRIORS[name].highest:.3g}]"
                for unknown in unknowns
                for name in UNKNOWNS.get(unknown, ())
                if name not in names
            )
            lines += [f"Not given, and so marginalised: {priors}"] if priors else []
        return lines + self._correlated

    def _find_errors(self) -> list[Errors]:
        self._emulator = self._members[0].likelihood.emulator
        fit = ReferenceFit(self._members, lambda point: [modes for _, modes in self._emulator_modes(point)])
        self._fitted = fit.reference.point
        given = {prefix + name for _, prefix, names in self._members for name in names}
        given.update(self._emulator.parameter_names("GR"))
        self.point = {name: value for name, value in self._fitted.items() if name in given}
        if fit.is_poor:
            logging.getLogger("mgemu").warning(
                "No point was found that fits the data, in any gravity: the best has chi^2 = %.0f for %d "
                "values, and the model error is computed there. Check the data's units and covariance.",
                fit.reference.chi2,
                fit.size,
            )
        self._scales = [
            member.likelihood.error_scale(
                member.likelihood.signal(*self._inputs(with_unknowns(member), self._fitted))
            )
            for member in self._members
        ]
        private, self._shared_unknowns = self._unknowns(fit.reference)
        self._nodes: dict[tuple, list[Array]] = {}
        return [Errors(own, partial(self._shared, i), len(private) > 1) for i, own in enumerate(private)]

    def _shared(self, index: int, strength: Parameters) -> Array:
        """At another strength the reference point misses the data, but a chain's points do not.

        So the modes keep their size relative to the signal, and the signal is that of the reference point.
        """
        if (key := tuple(strength.items())) not in self._nodes:
            in_gr = {
                name: value for name, value in self._fitted.items() if name not in GRAVITY_PARAMETER.values()
            }
            parts = zip(
                self._emulator_modes(in_gr | dict(strength)), self._scales, self._shared_unknowns, strict=True
            )
            self._nodes[key] = [
                np.vstack([modes * (fitted / scale), unknowns]) for (scale, modes), fitted, unknowns in parts
            ]
        return self._nodes[key][index]

    def _emulator_modes(self, point: Point) -> list[tuple[Array, Array]]:
        """Each member's `error_scale` and modes. The nth copy is one error at every redshift."""
        redshifts = {z for member in self._members for z in member.likelihood.redshifts}
        central = {z: self._halos(point, z) for z in redshifts}
        velocities = use_velocities(member.likelihood for member in self._members)
        copies = {
            z: [
                copy
                for of_source in self._emulator.perturbed(halos, velocities).values()
                for copy in of_source
            ]
            for z, halos in central.items()
        }
        found = []
        for member in self._members:
            likelihood, own = member.likelihood, own_parameters(with_unknowns(member), point)
            signal = likelihood.signal([central[z] for z in likelihood.redshifts], own)
            moved = zip(*(copies[z] for z in likelihood.redshifts), strict=True)
            modes = np.array([likelihood.signal(tables, own) for tables in moved]) - signal
            found.append((likelihood.error_scale(signal), modes))
        return found

    def _unknown_modes(self, reference: Reference) -> list[dict[str, Array]]:
        return [
            member.likelihood.unknown_modes(
                *self._inputs(member, reference.point), map(partial(self._inputs, member), reference.nearby)
            )
            for member in self._members
        ]

    def _inputs(self, member: Member, point: Point) -> Inputs:
        return [self._halos(point, z) for z in member.likelihood.redshifts], own_parameters(member, point)

    def _halos(self, point: Point, z: float) -> HaloTables:
        cosmology = {name: value for name, value in point.items() if name in self._emulator.ranges}
        return self._emulator.predict(Cosmology.from_parameters(cosmology), z)

    def _unknowns(self, reference: Reference) -> tuple[list[Array], list[Array]]:
        """Each member's private modes, and its part of the shared ones.

        Members with one prefix measure one population of galaxies. K populations have a common amplitude
        with the whole prior, plus deviations that sum to zero. That is the same as independent amplitudes
        with the whole prior, plus a common one of variance 1 - 1/K.
        """
        of_members = self._unknown_modes(reference)
        sizes = [scale.size for scale in self._scales]
        groups: dict[tuple[str, int], dict[int, Array]] = {}
        for i, (member, unknowns) in enumerate(zip(self._members, of_members, strict=True)):
            for unknown, modes in unknowns.items():
                # The number of modes tells which of an unknown's terms a run leaves out.
                groups.setdefault((unknown, len(modes)), {})[i] = modes
                if modes.any() and unknown not in self.marginalised.setdefault(member.prefix, []):
                    self.marginalised[member.prefix].append(unknown)
        private = [[np.empty((0, size))] for size in sizes]
        shared = [np.empty((0, sum(sizes)))]

        def share(parts: dict[int, Array], weight: float = 1.0) -> None:
            count = len(next(iter(parts.values())))
            shared.append(
                weight * np.hstack([parts.get(i, np.zeros((count, n))) for i, n in enumerate(sizes)])
            )

        for group in groups.values():
            populations = dict.fromkeys(self._members[i].prefix for i in group)
            if len(populations) > 1:
                share(group, math.sqrt(1 - 1 / len(populations)))
            for prefix in populations:
                own = {i: modes for i, modes in group.items() if self._members[i].prefix == prefix}
                if len(own) > 1:
                    share(own)
                else:
                    ((i, modes),) = own.items()
                    private[i].append(modes)
        return list(map(np.vstack, private)), self._compressed(
            np.split(np.vstack(shared), np.cumsum(sizes)[:-1], 1)
        )

    def _compressed(self, parts: list[Array]) -> list[Array]:
        """Neighbouring nodes of a prior have nearly the same modes, so a few combinations hold them all."""
        if not len(parts[0]):
            return parts
        whitened = [
            modes @ data.whitening.T
            for modes, member in zip(parts, self._members, strict=True)
            if (data := member.likelihood.of_data)
        ]
        combinations, sizes, _ = np.linalg.svd(np.hstack(whitened), full_matrices=False)
        return [combinations[:, sizes > _NEGLIGIBLE].T @ modes for modes in parts]


def _rank(member: Member) -> tuple:
    """Samples come before cluster counts, and each in the order of their redshifts."""
    data = member.likelihood.of_data
    return data is None, member.likelihood.redshifts, data.data.tolist() if data else [], member.prefix


def _half_ln_det_in_gr(members: Sequence[Member], errors: Sequence[Errors | None]) -> float:
    """The galaxies' ln det is taken relative to GR's, so that evidences in two gravities compare."""
    places, whitened = [], []
    for member, own in zip(members, errors, strict=True):
        if own and own.is_coupled and (data := member.likelihood.of_data):
            places.append(own.place)
            whitened.append(own.shared({}) @ data.with_errors(own.private).whitening.T)
    return half_ln_det([one @ one.T for one in decorrelated(places, whitened)]) if whitened else 0.0
