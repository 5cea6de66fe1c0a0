"""The multipoles of our runs' mocks, with the clustering and the velocities trained without each cosmology.

The other emulators are the shipped ones, which FORGE and BRIDGE set at z = 0. FOLDER keeps the weights, and
a second run reuses them.

python benchmarks/multipoles_left_out.py FOLDER
"""

import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from mgemu_cobaya import HaloEmulator
from mgemu_cobaya.training.own_runs import own_runs
from mgemu_cobaya.training.pipeline import save_weights, train_weights
from mgemu_cobaya.training.presets import PRESETS
from mgemu_cobaya.training.training_set import TrainingSet
from mgemu_cobaya.validation.multipoles import in_shells, of_heaviest, of_mock, rms_between, shares

FEWEST = 15000  # galaxies in a box: with fewer, its own noise is over 3%
RUNS = [run for run in own_runs() if run.galaxies]


def trained_without(cosmology, folder):
    if not (folder / cosmology).exists():
        runs = [run for run in own_runs() if run.name.split("_")[0] != cosmology]
        pairs = TrainingSet([replace(run, cumulative=None, xi_hm=None, concentration=None) for run in runs])
        options = {"domain": HaloEmulator().matter.domain, "definitions": ["overdensity"], "report": str}
        save_weights(train_weights(pairs, PRESETS["default"], **options), folder / cosmology)
    return HaloEmulator(folder / cosmology)


def compared(folder):
    """(run, sample, edges, model, measured, number of galaxies) for every sample of every run."""
    for cosmology in dict.fromkeys(run.name.split("_")[0] for run in RUNS):
        emulator = trained_without(cosmology, folder)
        for run in (run for run in RUNS if run.name.split("_")[0] == cosmology):
            halos = emulator.predict(run.cosmology, run.z)
            for name, mock in run.galaxies.items():
                table, count = mock.multipoles, mock.number_density * run.volume
                yield (
                    run,
                    name,
                    table.edges,
                    in_shells(of_mock(halos, mock), table.edges),
                    table.values,
                    count,
                )
            if table := run.halo_multipoles:
                for density, values in zip(table.log10_density, table.values, strict=True):
                    model = in_shells(of_heaviest(halos, density), table.edges)
                    yield run, f"haloes {density:g}", table.edges, model, values, 10**density * run.volume


def errors(edges, change, reference):
    """In per cent: xi_0, xi_2 and xi_4 over 3 to 30 Mpc/h, and then over 1 to 3."""
    relative = 100 * shares(change, reference)
    return np.concatenate([rms_between(relative, edges, *ends) for ends in ((3, 30), (1, 3))])


def show(label, values):
    print(f"{label:<52}" + "".join(f"{value:6.1f}" for value in values))


def main(rows):
    single, fiducial, paired = defaultdict(list), defaultdict(list), defaultdict(list)
    twins = {(row[0].cosmology, row[0].z, row[0].phases, row[1]): row for row in rows}
    for run, sample, edges, model, measured, count in rows:
        gravity, kind = run.cosmology.gravity, "haloes" if "haloes" in sample else "galaxies"
        if run.name.startswith("fid_GR_512") and count > FEWEST:
            fiducial[sample, run.z].append((model, measured))
            fiducial_edges = edges
        if run.volume < 1e8:
            single[kind, "small boxes"].append(errors(edges, model - measured, measured))
        elif count < FEWEST:
            single[kind, "sparse"].append(errors(edges, model - measured, measured))
        else:
            single[kind, gravity].append(errors(edges, model - measured, measured))
            twin = twins.get((run.gr_cosmology, run.z, run.phases, sample))
            if gravity != "GR" and twin:
                response = measured - twin[4]
                sizes = (errors(edges, each, twin[4])[:3] for each in (response, model - twin[3] - response))
                paired[kind, gravity].append(np.concatenate(list(sizes)))
    print("rms in per cent of xi_0, xi_2 and xi_4 over 3 to 30 Mpc/h, and then over 1 to 3")
    for key, values in sorted(single.items()):
        within = np.mean((np.array(values)[:, :2] < [3, 4]).all(axis=1))
        show(f"{key}: median of {len(values)}", np.median(values, axis=0))
        show(f"    worst; {within:.0%} are within 3% and 4%", np.max(values, axis=0))
    for key, values in sorted(fiducial.items()):
        model, measured = np.mean(values, axis=0)
        show(f"mean of {len(values)} boxes, {key}", errors(fiducial_edges, model - measured, measured))
        scatter = [errors(fiducial_edges, box - measured, measured) for _, box in values]
        show("    one box about that mean", np.sqrt(np.square(scatter).sum(axis=0) / (len(values) - 1)))
    print("The change from the GR twin over 3 to 30 Mpc/h, and then the model's error in it")
    for key, values in sorted(paired.items()):
        show(f"{key}: median of {len(values)}", np.median(values, axis=0))


if __name__ == "__main__":
    main(list(compared(Path(sys.argv[1]))))
