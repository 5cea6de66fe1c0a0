"""Samples in the forms that Cobaya and getdist read."""

import io
from pathlib import Path

import numpy as np
from cobaya.collection import SampleCollection
from cobaya.model import LogPosterior, Model
from cobaya.output import Output

from mgemu_cobaya.chains.sampling.points import Columns
from mgemu_cobaya.numerics.arrays import Array
from mgemu_cobaya.numerics.storage import PathLike, whole_file

FILES = 8  # The first half of them hold one population.


def write_text(path: PathLike, text: str) -> None:
    with whole_file(path, overwrite=True) as partial:
        partial.write_text(text, encoding="utf-8")


def collection(model: Model, rows: Array) -> SampleCollection:
    """From rows of shape (samples, columns)."""
    samples = SampleCollection(model, sample_type="mcmc")
    for values, logpriors, loglikes, derived in zip(*Columns.of(model, rows)[1:], strict=True):
        samples.add(values, LogPosterior(logpriors=logpriors, loglikes=loglikes, derived=derived))
    return samples


class ChainFiles:
    """Text files that each hold some chains, one after another, so that stretches of rows are independent.

    Each is replaced whole, so that a kill never leaves half a line.
    """

    def __init__(self, model: Model, output: Output, chains: int) -> None:
        self._model, self._layout = model, SampleCollection(model)
        self._paths = [Path(output.prepare_collection(name=str(1 + file))[0]) for file in range(FILES)]
        self._texts, self._written = [io.StringIO() for _ in range(chains)], 0

    def update(self, samples: Array) -> None:
        """`samples` has the shape (chains, steps, columns), and begins with those of the last call."""
        for text, rows in zip(self._texts, samples, strict=True):
            np.savetxt(text, self._table(rows[self._written :]), fmt="%.10g")
        self._written, header = samples.shape[1], "# " + " ".join(self._layout.columns) + "\n"
        for path, chains in zip(self._paths, np.array_split(range(len(samples)), FILES), strict=True):
            write_text(path, header + "".join(self._texts[chain].getvalue() for chain in chains))

    def _table(self, rows: Array) -> Array:
        _, values, logpriors, loglikes, derived = Columns.of(self._model, rows)
        derived = derived[:, [name not in self._layout.chi2_names for name in self._layout.derived_params]]
        logprior, loglike = logpriors.sum(axis=1), loglikes.sum(axis=1)
        first = [np.ones(len(rows)), -logprior - loglike]
        return np.column_stack([*first, values, derived, -logprior, -logpriors, -2 * loglike, -2 * loglikes])
