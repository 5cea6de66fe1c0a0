"""The whole model against the galaxy mocks of simulations, at their true parameters."""

from collections.abc import Iterable, Iterator
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mgemu_cobaya.emulators.halo_emulator import HaloEmulator
from mgemu_cobaya.galaxies.halo_model import HaloModel
from mgemu_cobaya.galaxies.occupation import Zheng07
from mgemu_cobaya.halos.measured import BinnedTable, GalaxyMock, Simulation
from mgemu_cobaya.halos.tables import HaloTables
from mgemu_cobaya.inference.measurement import Probe
from mgemu_cobaya.numerics.arrays import Array
from mgemu_cobaya.numerics.grids import LOG10_MASS
from mgemu_cobaya.probes.predictor import Predictor

# In Mpc/h: outside the softened cores of our runs, and well inside their boxes.
RANGES = {"xi_gg": (1.0, 20.0), "wp": (0.5, 10.0), "delta_sigma": (0.7, 10.0)}


class Residuals(NamedTuple):
    """For each bin of one probe of one mock: the model over the mock, less 1, and its stated error."""

    run: Simulation
    sample: str
    probe: str
    values: Array
    errors: Array


def _inside(table: BinnedTable, probe: str) -> NDArray[np.intp]:
    lowest, highest = RANGES[probe]
    middles = np.sqrt(table.edges[1:] * table.edges[:-1])
    return np.flatnonzero((middles > lowest) & (middles < highest))


@cache
def _predictor(probe: str, edges: tuple[float, ...], pi_max: float) -> Predictor:
    options: dict = {"pi_max": pi_max} if probe == "wp" else {}
    return Predictor(
        [Probe(probe, np.ones(len(edges) - 1), np.array(edges[:-1]), np.array(edges[1:]), **options)], 0.0
    )


def _predict(mock: GalaxyMock, predictors: list[Predictor], halos: HaloTables) -> list[Array]:
    galaxies = HaloModel((mock.lightest, LOG10_MASS[-1])).predict(halos, Zheng07(**mock.hod))
    return [predictor(galaxies) for predictor in predictors]


def mock_residuals(
    emulator: HaloEmulator, runs: Iterable[Simulation], errors: bool = False
) -> Iterator[Residuals]:
    """For every mock in `runs`. The stated `errors` take most of the time, and are otherwise 0."""
    for run in (run for run in runs if run.galaxies):
        halos = emulator.predict(run.cosmology, run.z)
        moved = [copy for copies in emulator.perturbed(halos).values() for copy in copies] if errors else []
        for sample, mock in run.galaxies.items():
            measured, predictors = [], []
            for probe in RANGES:
                table = getattr(mock, probe)
                bins = _inside(table, probe)
                measured.append(table.values[bins])
                predictors.append(_predictor(probe, tuple(table.edges[bins[0] : bins[-1] + 2]), mock.pi_max))
            predictions = zip(*map(partial(_predict, mock, predictors), [halos, *moved]), strict=True)
            for probe, truth, versions in zip(RANGES, measured, predictions, strict=True):
                ratios = np.array(versions) / truth
                yield Residuals(run, sample, probe, ratios[0] - 1, np.linalg.norm(ratios - ratios[0], axis=0))
