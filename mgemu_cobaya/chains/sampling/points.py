"""Points at which the model itself was evaluated, with the work shared among the MPI ranks."""

from typing import Any, NamedTuple

import numpy as np
from cobaya import mpi
from cobaya.model import Model

from mgemu_cobaya.chains.residuals import own_likelihoods, whitened
from mgemu_cobaya.chains.scores import Scores
from mgemu_cobaya.numerics.arrays import Array


class Columns(NamedTuple):
    """The parts of rows of shape (..., columns), which are what a run keeps of its points."""

    scores: Array
    values: Array
    logpriors: Array
    loglikes: Array
    derived: Array

    @classmethod
    def of(cls, model: Model, rows: Array) -> "Columns":
        sizes = [model.prior.d(), model.prior.d(), len(model.prior), len(model.likelihood)]
        return cls(*np.split(rows, np.cumsum(sizes), axis=-1))

    @property
    def heights(self) -> Array:
        """ln(posterior) without the priors of single parameters, which the scores hold."""
        return self.logpriors[..., 1:].sum(axis=-1) + self.loglikes.sum(axis=-1)


def evaluate(model: Model, scores: Scores, points: Array) -> list[tuple[Array, Array] | None]:
    """The row and the whitened residuals at each of these scores, or None where the posterior is zero."""
    likelihoods, own = own_likelihoods(model), np.array_split(points, mpi.size())[mpi.rank()]
    found: list[tuple[Array, Array] | None] = []
    for point, values in zip(own, scores.values(own), strict=True):
        result: Any = model.logposterior(values, _no_check=True)
        if np.isfinite(result.logpost):
            row = np.concatenate([point, values, result.logpriors, result.loglikes, result.derived])
            found.append((row, whitened(likelihoods)))
        else:
            found.append(None)
    return gathered(found)


def gathered(own: list) -> list:
    """Every rank's items, in the ranks' order."""
    mpi.sync_processes()  # It raises if another rank has failed.
    return [item for of_rank in mpi.allgather(own) for item in of_rank]
