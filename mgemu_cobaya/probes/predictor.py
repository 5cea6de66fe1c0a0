"""From galaxies to the data vector of a measurement."""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from mgemu_cobaya.cosmology import check_domain
from mgemu_cobaya.galaxies.statistics import Galaxies
from mgemu_cobaya.numerics.arrays import Array
from mgemu_cobaya.numerics.grids import Grid
from mgemu_cobaya.numerics.recent import Recent
from mgemu_cobaya.probes.probe import Predict, Probe

# The conversion from a reference cosmology depends on omegam alone, so it is tabulated in that.
_OMEGAM_RANGE = (0.1, 0.6)
_LN_OMEGAM = Grid(
    np.log(_OMEGAM_RANGE[0]) + math.log(6) * (1 - np.cos(np.linspace(0, math.pi, 8))) / 2, degree=7
)

Step = tuple[Predict, Array, slice]


def rows_of(probes: Sequence[Probe]) -> list[slice]:
    """Where each probe lies in the joined values."""
    ends = list(accumulate((probe.values.size for probe in probes), initial=0))
    return list(map(slice, ends[:-1], ends[1:]))


class Predictor:
    """Predicts `probes` as they are measured: in bins, and in the distances of the reference cosmology.

    Parameters
    ----------
    probes
        Their values are not used.
    z
        The redshift of the sample.
    reference_omegam
        None where the measured distances are true ones.
    """

    def __init__(self, probes: Sequence[Probe], z: float, reference_omegam: float | None = None) -> None:
        self.probes = tuple(probes)
        for probe in self.probes:
            probe.check_model_covers()
        self._predicts = [probe.predictor(z, reference_omegam) for probe in self.probes]
        self._rows = rows_of(self.probes)
        self._size = self._rows[-1].stop
        self._fixed: list[Step] = []
        if reference_omegam is None or z == 0:
            self._fixed = self._steps([probe.matrix() for probe in self.probes])
        else:
            omegams = np.exp(_LN_OMEGAM.nodes)
            self._tables = [
                np.array([probe.converted_matrix(z, omegam, reference_omegam) for omegam in omegams])
                for probe in self.probes
            ]
            # A chain goes back and forth between its present cosmology and a proposed one.
            self._converted = Recent(self._interpolate, size=3)

    def __call__(self, galaxies: Galaxies) -> Array:
        """The probes' values, joined in order."""
        values = np.empty(self._size)
        for predict, matrix, rows in self._fixed or self._converted.get(
            galaxies.halos.cosmology.total_omegam
        ):
            predict(galaxies, matrix, values[rows])
        return values

    def _steps(self, matrices: list[Array]) -> list[Step]:
        return list(zip(self._predicts, matrices, self._rows, strict=True))

    def _interpolate(self, omegam: float) -> list[Step]:
        check_domain({"omegam": omegam}, {"omegam": _OMEGAM_RANGE})
        weights = _LN_OMEGAM.matrix(math.log(omegam))
        return self._steps(
            [weights.dot(table.reshape(len(table), -1)).reshape(table.shape[1:]) for table in self._tables]
        )
