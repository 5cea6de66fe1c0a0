"""What is unknown about galaxies, and must not be read as gravity. docs/likelihood.md has the sources."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import reduce
from itertools import cycle
from typing import NamedTuple

import numpy as np

from mgemu_cobaya.halos.tables import HaloTables
from mgemu_cobaya.inference.likelihood import Inputs, Parameters
from mgemu_cobaya.numerics.arrays import Array
from mgemu_cobaya.numerics.grids import gauss_legendre
from mgemu_cobaya.numerics.spread import spread

Predict = Callable[[Sequence[HaloTables], Parameters], Array]


class Prior(NamedTuple):
    """Flat between two values, in the term or in its logarithm. `n_nodes` values follow the term's effect."""

    lowest: float
    highest: float
    n_nodes: int
    logarithmic: bool = False

    def quadrature(self) -> tuple[list[float], list[float]]:
        """Gauss-Legendre nodes, and their shares of the prior."""
        shares, weights = gauss_legendre(self.n_nodes)
        if self.logarithmic:
            values = self.lowest * (self.highest / self.lowest) ** shares
        else:
            values = self.lowest + (self.highest - self.lowest) * shares
        return values.tolist(), weights.tolist()


GALAXY_PRIORS = {
    "satellite_amplitude": Prior(1 / 3, 3.0, 5, logarithmic=True),
    "satellite_extent": Prior(0.7, 2.0, 10, logarithmic=True),
    "baryon_amplitude": Prior(0.6, 1.2, 3),
    "log10_Mstar": Prior(10.0, 11.6, 3),
    "assembly_bias": Prior(0.88, 1.12, 3),
    "off_fraction": Prior(0.0, 0.4, 2),
    "off_radius": Prior(0.0, 0.5, 8),
    "exclusion_amplitude": Prior(0.7, 1.5, 6),
    "central_velocity": Prior(0.0, 0.5, 3),
    "satellite_velocity": Prior(0.4, 1.6, 9),
    "redshift_error": Prior(0.0, 100.0, 3),
}
# The terms of one unknown change each other's effect, so they are varied together.
UNKNOWNS = {
    "satellites' profile": ("satellite_amplitude", "satellite_extent"),
    "baryons": ("baryon_amplitude",),
    "stars": ("log10_Mstar",),
    "assembly bias": ("assembly_bias",),
    "off-centring": ("off_fraction", "off_radius"),
    "exclusion": ("exclusion_amplitude",),
    "galaxies' velocities": ("central_velocity", "satellite_velocity"),
    "redshift errors": ("redshift_error",),
}
INTERPLAY = "their interplay"
_DRAWS = 128
_MARGIN = 2.0  # A product of two errors has heavy tails, which a Gaussian of the same variance would miss.


def unknown_modes(
    predict: Predict, unknowns: Collection[str], central: Inputs, nearby: Iterable[Inputs] = ()
) -> dict[str, Array]:
    """For each unknown with terms among `unknowns` that are not parameters, its one-sigma changes.

    Each has shape (modes, values).

    A mode is the change at one node of the prior, times the root of the node's weight. The modes therefore
    span the true, non-linear changes, and their outer products sum to the changes' second moments.

    The unknowns change each other's effect, and so do the other parameters. The last source, `INTERPLAY`, is
    what that adds when all of them are drawn at once, in turn at each of the `nearby` points.
    """
    halos, parameters = central
    priors = {name: GALAXY_PRIORS[name].quadrature() for name in unknowns if name not in parameters}
    if not priors:
        return {}

    def change(inputs: Inputs, before: Array, nodes: Mapping[str, int]) -> Array:
        terms = {name: priors[name][0][node] for name, node in nodes.items()}
        return predict(inputs[0], {**inputs[1], **terms}) - before

    at_centre, tables, modes = predict(halos, parameters), {}, {}
    for unknown, terms in UNKNOWNS.items():
        if names := tuple(name for name in terms if name in priors):
            weights = reduce(np.multiply.outer, (np.array(priors[name][1]) for name in names))
            tables[names] = table = np.empty((*weights.shape, at_centre.size))
            for nodes in np.ndindex(weights.shape):
                table[nodes] = change(central, at_centre, dict(zip(names, nodes, strict=True)))
            modes[unknown] = (np.sqrt(weights)[..., None] * table).reshape(-1, at_centre.size)

    points = [(inputs, predict(*inputs)) for inputs in nearby] or [(central, at_centre)]
    left = []
    for (inputs, before), shares in zip(cycle(points), spread(_DRAWS, len(GALAXY_PRIORS))):
        drawn = {
            name: int(np.searchsorted(np.cumsum(priors[name][1]), share))
            for name, share in zip(GALAXY_PRIORS, shares, strict=True)
            if name in priors
        }
        apart = sum(table[tuple(drawn[name] for name in names)] for names, table in tables.items())
        left.append(change(inputs, before, drawn) - apart)
    return modes | {INTERPLAY: _MARGIN * np.array(left) / math.sqrt(_DRAWS)}
