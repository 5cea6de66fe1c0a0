"""A small run of `mgemu simulate` against the shipped runs, which have the same particle mass.

    mgemu simulate --box 128 --amplitudes fixed --seed 1 --z 0 0.5 1 --models GR F5 --out small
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
LEGEND = f"""n(>M) at log10 M = {MASSES}; xi_hh down to 10^-3 (h/Mpc)^3, between {RADII} Mpc/h;
xi_hm down to 10^-3.5, at 0.2 and 1 Mpc/h; P(k) at 1 h/Mpc; and for overdensity haloes, their dispersion at
10^13.3, their infall over 2 to 10 Mpc/h, and the lrg mock's DeltaSigma at 1 Mpc/h"""


def at(x, nodes, values):
    return np.exp(np.interp(np.log(x), np.log(nodes), np.log(np.abs(values)), right=np.nan))


def statistics(run):
    counts, pairs, around = run.cumulative, run.xi_hh, run.xi_hm
    kept = np.triu(np.ones((pairs.log10_density.size,) * 2)) * (pairs.log10_density <= -3)
    random = pairs.random_pairs(run.volume) * kept[..., None]
    excess, random = (
        np.histogram(pairs.r_edges[1:], RADII, weights=weights.sum(axis=(0, 1)))[0]
        for weights in (random * pairs.values, random)
    )
    values = [
        at(MASSES, counts.log10_mass, counts.values),
        excess / random,
        at([0.2, 1.0], around.r, around.values[around.log10_density == -3.5][0]),
        at([1.0], run.power.k, run.power.values),
    ]
    if run.halo_definition == "overdensity":
        moments, lensing = run.velocity_moments, run.galaxies["lrg"].delta_sigma
        lighter = moments.log10_density[np.triu_indices(moments.log10_density.size)[1], None]
        weights = moments.pairs * (lighter <= -3) * (moments.r > 2) * (moments.r < 10)
        values.append(at([13.3], run.dispersion.log10_mass, run.dispersion.values))
        values += [
            [np.average(moments.values[0], weights=weights)],
            at([1.0], lensing.edges[1:], lensing.values),
        ]
    return np.concatenate(values)


def like(run, cosmology):
    return [
        statistics(other)
        for other in own_runs()
        if (other.cosmology, other.z, other.halo_definition) == (cosmology, run.z, run.halo_definition)
        and other.volume == 512**3
        and (run.cosmology.gravity == "GR" or other.phases in ("1p", "1m"))
    ]


np.set_printoptions(precision=3, suppress=True, linewidth=160)
print(LEGEND)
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
        noise = (
            np.std(shipped, axis=0, ddof=1) / np.abs(np.mean(shipped, axis=0)) * np.sqrt(512**3 / run.volume)
        )
        print(f"  over the shipped runs, less 1: {ratio}\n  noise:                         {noise}")
    else:
        (gr,) = (statistics(one) for one in twins if one.cosmology == run.gr_cosmology)
        boost = np.mean(shipped, axis=0) / np.mean(like(run, run.gr_cosmology), axis=0)
        print(f"  over GR: {statistics(run) / gr}\n  shipped: {boost}")
