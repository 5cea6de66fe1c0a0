"""A small run of `mgemu simulate` against the shipped runs, which have the same particle mass.

    mgemu simulate --box 128 --amplitudes fixed --seed 1 --z 0 0.5 1 --models GR F5 N1 --out small
    mgemu measure small --out small.h5
    python benchmarks/resolved_haloes.py small.h5

The noise is that of a box of the small one's volume, from the scatter of the eight shipped GR boxes.
"""

import sys

import numpy as np

from mgemu_cobaya.training.own_runs import own_runs
from mgemu_cobaya.training.training_set import TrainingSet

MASSES = np.array([12.5, 13.0, 13.5, 14.0])
RADII = np.array([0.7, 2.0, 5.0, 10.0])  # the edges of three ranges, in Mpc/h


def statistics(run):
    """n(>M), and xi_hh of the haloes down to 10^-3 (h/Mpc)^3."""
    table, pairs = run.cumulative, run.xi_hh
    values = [np.exp(np.interp(MASSES, table.log10_mass, np.log(table.values), right=np.nan))]
    kept = np.triu(np.ones((pairs.log10_density.size,) * 2)) * (pairs.log10_density <= -3)
    random = pairs.random_pairs(run.volume) * kept[..., None]
    excess, random = (
        np.histogram(pairs.r_edges[1:], RADII, weights=w.sum(axis=(0, 1)))[0]
        for w in (random * pairs.values, random)
    )
    return np.concatenate([*values, excess / random])


def like(run, cosmology):
    return [
        statistics(other)
        for other in own_runs()
        if (other.cosmology, other.z, other.halo_definition) == (cosmology, run.z, run.halo_definition)
        and other.volume == 512**3
        and (run.cosmology.gravity == "GR" or other.phases in ("1p", "1m"))
    ]


np.set_printoptions(precision=3, suppress=True, linewidth=120)
print(f"n(>M) at log10 M = {MASSES}, and xi_hh between {RADII} Mpc/h")
small = TrainingSet.load(sys.argv[1])
for run in small:
    print(f"{run.name}, z = {run.z:g}, {run.halo_definition}")
    twins = [
        one
        for one in small
        if (one.z, one.halo_definition, one.phases) == (run.z, run.halo_definition, run.phases)
    ]
    shipped = like(run, run.cosmology)
    if run.cosmology.gravity == "GR":
        ratio = statistics(run) / np.mean(shipped, axis=0) - 1
        noise = np.std(shipped, axis=0, ddof=1) / np.mean(shipped, axis=0) * np.sqrt(512**3 / run.volume)
        print(f"  over the shipped runs, less 1: {ratio}\n  noise:                         {noise}")
    else:
        (gr,) = (statistics(one) for one in twins if one.cosmology == run.gr_cosmology)
        boost = np.mean(shipped, axis=0) / np.mean(like(run, run.gr_cosmology), axis=0)
        print(f"  over GR: {statistics(run) / gr}\n  shipped: {boost}")
