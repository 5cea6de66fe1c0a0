"""Samples whose measurements are correlated with each other.

Each still computes the ln L of its data alone. The term that couples a run's likelihoods replaces the sum
of those by the ln L of their joined data, so a step in one sample's parameters recomputes no other sample.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, cholesky, solve_triangular

from mgemu_cobaya.cosmology import Cosmology, Domain
from mgemu_cobaya.inference.gaussian import Gaussian
from mgemu_cobaya.inference.summary import Modes, Summariser, Summary
from mgemu_cobaya.numerics.arrays import Array
from mgemu_cobaya.numerics.recent import Recent


class Correlation:
    """A group of correlated samples.

    Parameters
    ----------
    joint
        Their joined data, and the covariance of those.
    own
        Each sample alone, with the errors that are its own.
    modes
        Each sample's part of the run's shared errors.
    """

    def __init__(
        self, joint: Gaussian, own: Sequence[Gaussian], modes: Sequence[Modes], domain: Domain
    ) -> None:
        self.joint, self._modes = joint, modes
        self._owners = np.repeat(np.arange(len(own)), [one.data.size for one in own])
        # The covariance of the samples' whitened residuals. It is 1 along a marginalised template, where
        # they vanish. The diagonal blocks of `excess` are what Hartlap's factor gains from the other samples.
        apart = block_diag(*(one.whitening for one in own))
        excess = joint.base_covariance - block_diag(*(one.base_covariance for one in own))
        self._covariance = np.eye(len(apart)) + apart @ excess @ apart.T
        self.whitening = Recent(self._compute_whitening, size=4)
        whitening = self.whitening.get(tuple(range(len(own)))) @ apart
        self.summarise = Summariser(replace(joint, whitening=whitening), self._joined_modes, domain)

    def _compute_whitening(self, positions: tuple[int, ...]) -> Array:
        """Makes the joined, whitened residuals of these samples independent."""
        rows = np.concatenate([np.flatnonzero(self._owners == position) for position in positions])
        factor = cholesky(self._covariance[np.ix_(rows, rows)], lower=True)
        return solve_triangular(factor, np.eye(rows.size), lower=True)

    def _joined_modes(self, strength: Mapping[str, float]) -> Array:
        return np.hstack([modes(strength) for modes in self._modes])


class Place(NamedTuple):
    """Which sample of which group one is."""

    group: Correlation
    position: int


class Part(NamedTuple):
    """What a correlated sample gives in place of a `Summary`, which only its whole group has."""

    place: Place
    cosmology: Cosmology
    prediction: Array


def merged(summaries: Iterable[Summary | Part]) -> list[Summary]:
    """With one summary for the parts of each group, which must all be there."""
    whole, groups = [], dict[Correlation, dict[int, Part]]()
    for one in summaries:
        if isinstance(one, Part):
            groups.setdefault(one.place.group, {})[one.place.position] = one
        else:
            whole.append(one)
    for group, parts in groups.items():
        prediction = np.concatenate([parts[position].prediction for position in range(len(parts))])
        whole.append(group.summarise(parts[0].cosmology, prediction))
    return whole


def decorrelated(places: Sequence[Place | None], arrays: Sequence[Array]) -> list[Array]:
    """From arrays whose last axis is whitened for one sample each, to ones that are independent too."""
    result = list(arrays)
    for group in dict.fromkeys(place.group for place in places if place):
        members = {i: place.position for i, place in enumerate(places) if place and place.group is group}
        joined = np.hstack([arrays[i] for i in members]) @ group.whitening.get(tuple(members.values())).T
        for i in members:
            size = arrays[i].shape[-1]
            result[i], joined = joined[..., :size], joined[..., size:]
    return result
