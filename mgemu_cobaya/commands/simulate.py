"""`mgemu simulate`: N-body runs of several gravities from one start, or a design of them."""

import argparse
from pathlib import Path

from tqdm import tqdm

from mgemu_cobaya.numerics.storage import refuse_to_overwrite
from mgemu_cobaya.simulation import device
from mgemu_cobaya.simulation.binning import DEFAULT_BINNING
from mgemu_cobaya.simulation.box_counts import count_box
from mgemu_cobaya.simulation.design import SETTINGS, Plan, plans_of, read_design
from mgemu_cobaya.simulation.gadget import read_box, read_snapshot
from mgemu_cobaya.simulation.gadget_writer import write_catalogue, write_snapshot
from mgemu_cobaya.simulation.halo_finder import find_haloes, find_spheres
from mgemu_cobaya.simulation.halo_statistics import pooled
from mgemu_cobaya.simulation.particle_mesh import STEPS, PairForce
from mgemu_cobaya.simulation.resolution import resolved_log10_mass
from mgemu_cobaya.simulation.run_folder import RunFolder
from mgemu_cobaya.simulation.runs import INITIAL_FILE, output_files, tables_file
from mgemu_cobaya.simulation.snapshot import Snapshot
from mgemu_cobaya.training.training_set import TrainingSet


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="each run gets a folder in it")
    add("--design", type=Path, metavar="FILE", help="a YAML list of runs; the options below then act on all")
    add("--task", type=int, nargs=2, metavar=("I", "N"), help="of N shares of the runs, do share I, from 0")
    add(
        "--measure", action="store_true", help="keep each output's tables for training, and not its particles"
    )
    add("--force", action="store_true", help="run finished runs again, and overwrite their files")
    for name, (_, default, meaning) in SETTINGS.items():
        flag = f"--{name.replace('_', '-')}"
        if default is False:
            add(flag, action="store_true", default=argparse.SUPPRESS, help=meaning)
        else:
            count = "+" if isinstance(default, list) else None
            shown = "" if default is None else f" (default: {default[0] if count else default})"
            add(flag, nargs=count, default=argparse.SUPPRESS, help=meaning + shown)


def _plans(arguments: argparse.Namespace) -> list[Plan]:
    given = {name: getattr(arguments, name) for name in SETTINGS if name in arguments}
    plans = read_design(arguments.design, given) if arguments.design else plans_of(given)
    index, count = arguments.task or (0, 1)
    if not 0 <= index < count:
        raise ValueError(
            f"--task {index} {count}: the first number must be from 0 to one less than the second"
        )
    return plans[index::count]


def _keep_initial_conditions(plan: Plan, path: Path, overwrite: bool) -> None:
    initial = plan.start()
    if overwrite or not path.exists() or read_box(path) != initial.box:
        refuse_to_overwrite(path, overwrite)
        write_snapshot(initial, path, overwrite=True)  # Another task may be writing the same.


def _keep(snapshot: Snapshot, folder: RunFolder) -> str:
    """Write one output, and describe it."""
    plan, z = folder.plan, snapshot.box.z
    snapshot_path, catalogue_path = output_files(folder.path, z)
    if folder.measured:
        groups = find_spheres(snapshot, plan.linking_length)
        boxes = count_box(snapshot, groups.both_definitions, DEFAULT_BINNING)
        tables = TrainingSet(
            tuple(pooled(plan.name, [counts], DEFAULT_BINNING, "train")[0] for counts in boxes)
        )
        write_catalogue(groups, catalogue_path, overwrite=True)
        tables.save(tables_file(folder.path, z))
    else:
        ordered, groups = find_haloes(snapshot, plan.linking_length)
        write_catalogue(groups, catalogue_path, overwrite=True)
        write_snapshot(ordered, snapshot_path, overwrite=True)
    lowest = resolved_log10_mass(snapshot)
    return (
        f"{catalogue_path}: {len(groups)} groups. The run resolves M200c above 10^{lowest:.2f} Msun/h "
        f"({(groups.log10_masses >= lowest).sum()} groups), and underestimates it below."
    )


def _complete(folder: RunFolder, label: str) -> None:
    plan, redshifts, restart = folder.plan, folder.unfinished(), folder.restart()
    folder.begin()
    if plan.pair_force and plan.steps * plan.pair_force.substeps < STEPS * PairForce.substeps:
        print(f"{label}: steps longer than the default leave haloes too light, the small ones most")
    if restart:
        print(f"{label}: carrying on from {restart}", flush=True)
    outputs = plan.evolve(read_snapshot(restart) if restart else plan.start(), redshifts, label)
    for snapshot in outputs:
        tqdm.write(_keep(snapshot, folder))
        del snapshot


def run(arguments: argparse.Namespace) -> None:
    plans = _plans(arguments)
    folders = [
        RunFolder(arguments.out / plan.name, plan, arguments.measure, arguments.force) for plan in plans
    ]
    for folder in folders:
        folder.check()
    waiting = [folder for folder in folders if folder.unfinished()]
    for folder in waiting:
        folder.plan.require_memory()
    where = "the GPU" if device.GPU else f"{device.THREADS} thread(s)"
    print(f"{len(folders) - len(waiting)} of {len(folders)} run(s) are finished.")
    if waiting:
        print(f"Running {len(waiting)} on {where}.", flush=True)
    if waiting and not (arguments.design or arguments.measure):
        _keep_initial_conditions(waiting[0].plan, arguments.out / INITIAL_FILE, arguments.force)
    for number, folder in enumerate(waiting, start=1):
        _complete(folder, f"{folder.plan.name} ({number} of {len(waiting)})")
