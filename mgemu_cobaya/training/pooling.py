"""The mass functions of the project's own runs, averaged over their phases and paired with GR."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mgemu_cobaya.halos.measured import MassTable, Simulation
from mgemu_cobaya.training.abundance import gr_partner

Pairs = list[tuple[Simulation, Simulation]]

_FEWEST_HALOES = 30
_RESPONSE_PARTICLES = 100  # The fifth force in smaller haloes changes with the resolution.
WELL_COUNTED = 1000  # haloes: errors are sized and scored on points whose noise is 3% or less


def pooled(runs: Sequence[Simulation]) -> list[Simulation]:
    """One run for all boxes that differ only in their phases, with n(>M) at each tenth of a decade."""
    pools = defaultdict(list)
    for run in runs:
        pools[run.cosmology, run.z, run.halo_definition, run.particle_mass].append(run)
    result = []
    for pool in pools.values():
        tables = [run.table("cumulative") for run in pool]
        masses = max((table.log10_mass for table in tables), key=len)
        counts = np.sum(
            [
                run.volume * np.interp(masses, table.log10_mass, table.values, right=0.0)
                for run, table in zip(pool, tables, strict=True)
            ],
            axis=0,
        )
        volume = sum(run.volume for run in pool)
        kept = (counts >= _FEWEST_HALOES) & (np.round(20 * masses) % 2 == 0)
        if not kept.any():
            continue
        phases = "; ".join(sorted(run.phases for run in pool))
        table = MassTable(masses[kept], counts[kept] / volume)
        result.append(replace(pool[0], volume=volume, phases=phases, cumulative=table))
    return result


def paired(runs: Sequence[Simulation]) -> Pairs:
    """Each pooled run in modified gravity, at the masses that resolve its response, with its GR twin."""
    pairs = []
    for run in pooled([run for run in runs if run.cosmology.gravity != "GR"]):
        phases, table = run.phases.split("; "), run.table("cumulative")
        twins = [
            other
            for other in runs
            if other.z == run.z and other.phases in phases and other.cosmology == run.gr_cosmology
        ]
        kept = 10**table.log10_mass >= _RESPONSE_PARTICLES * (run.particle_mass or 0.0)
        if not kept.any():
            continue
        run = replace(run, cumulative=MassTable(table.log10_mass[kept], table.values[kept]))
        if partner := gr_partner(run, pooled(twins)):
            pairs.append((run, partner))
    return pairs
