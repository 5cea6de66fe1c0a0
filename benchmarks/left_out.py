"""Train without each cosmology of our runs in turn, and compare with its galaxy mocks.

Usage: python benchmarks/left_out.py $MGEMU_DATA/forge_bridge FOLDER
Each of the six trainings takes a few minutes. FOLDER keeps their weights, and a second run reuses them.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from mgemu_cobaya import HaloEmulator
from mgemu_cobaya.halos.measured import OWN_SUITE
from mgemu_cobaya.numerics.arrays import rms
from mgemu_cobaya.training.forge_bridge import read_simulations
from mgemu_cobaya.training.own_runs import own_runs
from mgemu_cobaya.training.pipeline import save_weights, train_weights
from mgemu_cobaya.training.presets import PRESETS
from mgemu_cobaya.training.training_set import TrainingSet
from mgemu_cobaya.validation.galaxies import RANGES, mock_residuals

REDSHIFTS = {"0 to 0.5": (0, 0.5), "0.75 to 1": (0.75, 1), "1.5 to 2": (1.5, 2)}


def cosmology_of(run):
    return run.name.split("_")[0] if run.suite == OWN_SUITE else None


def trained_without(name, forge, folder):
    if not (folder / name).exists():
        # Concentrations are FORGE's alone, so the shipped ones serve.
        runs = [
            replace(run, concentration=None) for run in read_simulations(forge) if cosmology_of(run) != name
        ]
        domain = HaloEmulator().matter.domain
        files = train_weights(
            TrainingSet(runs), PRESETS["default"], domain=domain, definitions=["overdensity"]
        )
        save_weights(files, folder / name)
    return HaloEmulator(folder / name)


def row(label, residuals):
    of_probes = [[each for each in residuals if each.probe == probe] for probe in RANGES]
    inside = [
        np.concatenate([np.abs(each.values) < each.errors for each in some]).mean() for some in of_probes
    ]
    cells = [f"{rms(np.concatenate([each.values for each in some])):.1%}" for some in of_probes]
    print(f"| {label} | {' | '.join(cells)} | {', '.join(f'{share:.0%}' for share in inside)} |")


def box_means(residuals):
    """The mean of the eight fiducial boxes in GR, and each box's departure from it."""
    groups = {}
    for each in residuals:
        if each.run.name.startswith("fid_GR_512"):
            groups.setdefault((each.run.z, each.sample, each.probe), []).append(each)
    means = [
        some[0]._replace(values=np.mean([each.values for each in some], axis=0)) for some in groups.values()
    ]
    noise = [
        each._replace(values=(each.values - mean.values) * np.sqrt(len(some) / (len(some) - 1)))
        for mean, some in zip(means, groups.values(), strict=True)
        for each in some
    ]
    return means, noise


def report(residuals):
    print(f"| | {' | '.join(RANGES)} | inside 1 sigma |")
    large = [each for each in residuals if "_512_" in each.run.name]
    for label, (lowest, highest) in REDSHIFTS.items():
        some = [each for each in large if lowest <= each.run.z <= highest]
        for gravity in ("GR", "fR", "nDGP"):
            row(f"z = {label}, {gravity}", [each for each in some if each.run.cosmology.gravity == gravity])
        row(f"z = {label}, not fiducial", [each for each in some if cosmology_of(each.run) != "fid"])
        for name, part in zip(("mean of 8 boxes", "noise of one box"), box_means(some), strict=True):
            row(f"z = {label}, {name}", part)
    row(
        "z = 0 to 1, small boxes",
        [each for each in residuals if "_256_" in each.run.name and each.run.z <= 1],
    )


if __name__ == "__main__":
    forge, folder = map(Path, sys.argv[1:])
    left_out = []
    for name in dict.fromkeys(map(cosmology_of, own_runs())):
        runs = [run for run in own_runs() if cosmology_of(run) == name]
        left_out += mock_residuals(trained_without(name, forge, folder), runs, errors=True)
    print("Left out")
    report(left_out)
    print("The shipped weights: a fit to these boxes' haloes")
    report(list(mock_residuals(HaloEmulator(), own_runs(), errors=True)))
