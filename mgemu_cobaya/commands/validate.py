"""`mgemu validate`: the emulators' accuracy, as a table and figures."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

from mgemu_cobaya.emulators.halo_emulator import HaloEmulator
from mgemu_cobaya.emulators.weight_file import Weights
from mgemu_cobaya.emulators.weight_folder import PARTS
from mgemu_cobaya.numerics.storage import refuse_to_overwrite, whole_file
from mgemu_cobaya.training.forge_bridge import read_simulations
from mgemu_cobaya.training.pipeline import Report, inside_domain
from mgemu_cobaya.training.pooling import WELL_COUNTED
from mgemu_cobaya.training.presets import PRESETS
from mgemu_cobaya.training.training_set import TrainingSet
from mgemu_cobaya.validation.accuracy import accuracy_table, compare, cross_validate, scores
from mgemu_cobaya.validation.figures import FIGURES

_TABLE = "accuracy.md"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.formatter_class = argparse.ArgumentDefaultsHelpFormatter
    parser.add_argument("simulations", type=Path, help="a training set, or the public forge_bridge folder")
    parser.add_argument(
        "--out", type=Path, default=Path("validation"), metavar="FOLDER", help="for the results"
    )
    parser.add_argument(
        "--weights", type=Path, metavar="FOLDER", help="from mgemu train, if not the shipped ones"
    )
    parser.add_argument(
        "--folds", type=int, default=5, help="of cross-validation, each a whole training; 0 for none"
    )
    parser.add_argument(
        "--preset", choices=PRESETS, default="default", help="of the folds and the ideal test"
    )
    parser.add_argument("--no-ideal", action="store_true", help="skip the tests on fitting formulae and CAMB")
    parser.add_argument(
        "--log10-masses",
        type=float,
        nargs=2,
        default=(12.0, 14.0),
        metavar="M",
        help="over which n(>M) is scored",
    )
    parser.add_argument("--force", action="store_true", help="overwrite existing results")


def _ideal_table(preset: str) -> str:
    from mgemu_cobaya.validation.ideal import ideal_test  # the only part that needs colossus

    lines = [f"| {'ideal test':<16} | median | 90th percentile |", f"| {'-' * 16} | ------ | {'-' * 15} |"]
    for name, errors in ideal_test(PRESETS[preset]).items():
        lines.append(f"| {name:<16} | {np.median(errors):>6.2%} | {np.quantile(errors, 0.9):>15.2%} |")
    return "\n".join(lines)


def _matter_table(emulator: HaloEmulator) -> str:
    from mgemu_cobaya.validation.matter import validate_matter  # the only part that needs CAMB

    figures = validate_matter(Weights.load(emulator.files[PARTS.index("matter")]))
    lines = [f"| {'matter':<70} | figure |", f"| {'-' * 70} | ------ |"]
    return "\n".join(lines + [f"| {name:<70} | {value:>6.2%} |" for name, value in figures.items()])


def _emulators(weights: Path | None, training_set: TrainingSet, report: Report) -> list[HaloEmulator]:
    """One for each halo definition of the simulations. The weights must have the first."""
    first, *others = training_set.halo_definitions
    emulators = [HaloEmulator(weights, first)]
    for definition in others:
        try:
            emulators.append(HaloEmulator(weights, definition))
        except ValueError as error:
            report(f"Left out the {definition} haloes: {error}")
    return emulators


def run(arguments: argparse.Namespace) -> None:
    report = partial(print, flush=True)
    for name in (_TABLE, *FIGURES):
        refuse_to_overwrite(arguments.out / name, arguments.force)
    training_set = read_simulations(arguments.simulations)
    emulators = _emulators(arguments.weights, training_set, report)
    emulator = emulators[0]
    training_set = inside_domain(training_set, emulator.domain, report)
    comparisons = [one for each in emulators for one in compare(each, training_set.simulations)]
    if not comparisons:
        raise ValueError(
            f"there is nothing to score. Of the runs of `mgemu simulate`, that takes {WELL_COUNTED} resolved "
            "haloes, and in modified gravity a GR twin"
        )
    if arguments.folds:
        comparisons += cross_validate(
            training_set, emulator, arguments.folds, PRESETS[arguments.preset], report
        )
    tables = []
    for definition in (each.halo_definition for each in emulators):
        own = [one for one in comparisons if one.run.halo_definition == definition]
        tables.append(
            f"halo_definition: {definition}\n\n{accuracy_table(scores(own, arguments.log10_masses))}"
        )
        report(f"\n{tables[-1]}")
    report("\nA fit is no test: the weights were trained on those simulations.\n")

    # The figures are the paper's, and show the first suite alone.
    first = comparisons[0].run
    comparisons = [
        one
        for one in comparisons
        if (one.run.suite, one.run.halo_definition) == (first.suite, first.halo_definition)
    ]
    for name, (draw, quantity) in FIGURES.items():
        if quantity is None or any(one.quantity == quantity for one in comparisons):
            with whole_file(arguments.out / name, arguments.force) as path:
                draw(emulator, comparisons).savefig(path, dpi=130)
    if not arguments.no_ideal:
        report("Ideal test: 50 training cosmologies and 500 tests, in 7 parameters\n")
        tables.append(_ideal_table(arguments.preset))
        tables.append(_matter_table(emulator))
        report(f"{tables[-2]}\n\n{tables[-1]}\n")
    with whole_file(arguments.out / _TABLE, arguments.force) as path:
        path.write_text("\n\n".join(tables) + "\n")
    report(f"Wrote the tables and figures to {arguments.out}")
