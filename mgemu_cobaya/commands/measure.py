"""`mgemu measure`: a training set from snapshots and halo catalogues."""

import argparse
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from mgemu_cobaya.halos.measured import HALO_DEFINITIONS, Simulation
from mgemu_cobaya.numerics.storage import refuse_to_overwrite
from mgemu_cobaya.simulation.binning import DEFAULT_BINNING, Binning
from mgemu_cobaya.simulation.box_counts import Counts, count_box, power_mesh
from mgemu_cobaya.simulation.gadget import snapshot_contents
from mgemu_cobaya.simulation.halo_finder import find_spheres
from mgemu_cobaya.simulation.halo_statistics import pooled
from mgemu_cobaya.simulation.memory import require_memory_to_measure
from mgemu_cobaya.simulation.resolution import softening_of
from mgemu_cobaya.simulation.run_folder import refuse_unlike_twins
from mgemu_cobaya.simulation.runs import Run, listed_runs, runs_in_folder, tables_in_folder
from mgemu_cobaya.training.training_set import TrainingSet


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.formatter_class = argparse.ArgumentDefaultsHelpFormatter
    default = DEFAULT_BINNING
    parser.add_argument(
        "runs", type=Path, nargs="+", help="folders of `mgemu simulate`, or YAML lists of runs"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the training set")
    parser.add_argument("--halo-definition", choices=HALO_DEFINITIONS, help="measure this one, and not both")
    parser.add_argument(
        "--log10-densities", type=float, nargs="+", default=default.log10_densities, help="of xi_hm's haloes"
    )
    parser.add_argument("--r-range", type=float, nargs=2, default=default.r_range, help="of xi_hm, in Mpc/h")
    parser.add_argument("--r-bins", type=int, default=default.r_bins, help="of xi_hm, even in log r")
    parser.add_argument(
        "--inner-radius", type=float, default=default.inner_radius, help="of the NFW fit, over R200c"
    )
    parser.add_argument("--force", action="store_true", help="overwrite an existing file")


def _sources(paths: list[Path]) -> tuple[list[Run], list[Path]]:
    """The snapshots to measure, and the tables that `mgemu simulate --measure` has made already."""
    runs, tables, folders = [], [], []
    for path in paths:
        found = (runs_in_folder(path), tables_in_folder(path)) if path.is_dir() else (listed_runs(path), [])
        if not any(found):
            raise ValueError(
                f"{path} holds no run of `mgemu simulate`: list other simulations in a YAML file"
            )
        runs += found[0]
        tables += found[1]
        if path.is_dir():
            folders += [file.parent for file in (*(run.snapshot for run in found[0]), *found[1])]
    files = [*(run.snapshot for run in runs), *tables]
    if len({file.resolve() for file in files}) < len(files):
        raise ValueError("a snapshot is given twice")
    refuse_unlike_twins(dict.fromkeys(folders))
    return runs, tables


def _pools(runs: list[Run]) -> list[list[Run]]:
    """Runs with the same name and redshift are boxes of one simulation."""
    pools: dict[tuple, list[Run]] = {}
    for run in runs:
        softening_of(run.box)
        pools.setdefault((run.name, round(run.box.z, 3)), []).append(run)
    if any(len({(run.box.cosmology, run.role) for run in pool}) > 1 for pool in pools.values()):
        raise ValueError("two runs at one redshift share a name, but not their parameters and role")
    return list(pools.values())


def _needs_velocities(run: Run, definitions: tuple[str, ...]) -> bool:
    """Our finder needs them, and so do the mocks in its haloes. This also checks that there is room."""
    particles, has_velocities = snapshot_contents(run.snapshot)
    needed = run.catalogue is None or "overdensity" in definitions
    if needed and not has_velocities:
        raise ValueError(
            f"{run.snapshot} has no velocities, which our halo finder needs: give a catalogue, and "
            "--halo-definition groups"
        )
    require_memory_to_measure(run.name, particles, power_mesh(particles) ** 3, needed)
    return needed


def _count(run: Run, definitions: tuple[str, ...], binning: Binning, velocities: bool) -> list[Counts]:
    snapshot, groups = run.read(velocities)
    if "overdensity" in definitions and groups.overdensity is None:
        groups = replace(groups, overdensity=find_spheres(snapshot).overdensity)
    return count_box(
        snapshot, [one for one in groups.both_definitions if one.definition in definitions], binning
    )


def _refuse_copies(runs: list[Run], measured: list[Simulation]) -> None:
    """`measured` has the tables of one definition for each further box."""
    boxes = [(run.name, run.box.phases, run.box.cosmology, run.box.z, run.box.volume) for run in runs]
    boxes += [(run.name, run.phases, run.cosmology, run.z, run.volume) for run in measured]
    names: dict[tuple, str] = {}
    for name, phases, cosmology, z, volume in boxes:
        if (key := (phases, cosmology, round(z, 3), volume)) in names and phases:
            raise ValueError(
                f"{names[key]} and {name} have the same parameters and phases, and would count twice"
            )
        names[key] = name


def run(arguments: argparse.Namespace) -> None:
    refuse_to_overwrite(arguments.out, arguments.force)
    binning = Binning(
        tuple(arguments.log10_densities), tuple(arguments.r_range), arguments.r_bins, arguments.inner_radius
    )
    definitions = (arguments.halo_definition,) if arguments.halo_definition else HALO_DEFINITIONS
    runs, tables = _sources(arguments.runs)
    if tables and binning != DEFAULT_BINNING:
        raise ValueError(f"{tables[0]} has the default bins, and its particles were not kept: give no others")
    pools, velocities = _pools(runs), {run: _needs_velocities(run, definitions) for run in runs}
    simulations = [
        replace(simulation, name=str(path.parent))
        for path in tables
        for simulation in TrainingSet.load(path)
        if simulation.halo_definition in definitions
    ]
    _refuse_copies(runs, [run for run in simulations if run.halo_definition == definitions[0]])
    for pool in tqdm(pools, "measuring", unit="output", disable=not pools):
        for boxes in zip(*(_count(run, definitions, binning, velocities[run]) for run in pool), strict=True):
            simulation, notes = pooled(pool[0].name, boxes, binning, pool[0].role)
            heading = f"{simulation.name} at z = {simulation.z:g}, from {len(pool)} box(es)"
            tqdm.write("\n  ".join([f"{heading}, {simulation.halo_definition}", *notes]))
            simulations.append(simulation)
    resolved = tuple(run for run in simulations if run.cumulative or run.concentration or run.xi_hm)
    if not resolved:
        raise ValueError("the runs resolve nothing: take a larger box, more particles or a smaller softening")
    training_set = TrainingSet(resolved, f"Measured by mgemu from {len(runs) + len(tables)} snapshot(s).")
    training_set.save(arguments.out, arguments.force)
    print(
        f"Wrote {len(resolved)} simulation(s) to {arguments.out}, with halo_definition "
        f"{' and '.join(training_set.halo_definitions)}. {len(simulations) - len(resolved)} resolved nothing."
    )
