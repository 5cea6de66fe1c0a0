"""Each statistic of `mgemu populate` on one thread, against Corrfunc and SciPy's k-d tree.

    NUMBA_NUM_THREADS=1 python benchmarks/populate.py [box size in Mpc/h]

The galaxies are the fiducial ones, in unclustered haloes, and a tenth of the particles follow them.
It needs Corrfunc from PyPI, which pip builds for this processor. That of conda-forge is 3 times slower.
"""

import sys
import time
from unittest.mock import patch

import numpy as np
from Corrfunc.theory import wp as corrfunc_wp
from scipy.spatial import cKDTree

from mgemu_cobaya import HaloEmulator
from mgemu_cobaya.cosmology import FIDUCIAL
from mgemu_cobaya.galaxies.occupation import FIDUCIAL_HOD
from mgemu_cobaya.inference.mock import DEFAULT_BINS
from mgemu_cobaya.simulation import galaxy_statistics
from mgemu_cobaya.simulation.mocks import populate
from mgemu_cobaya.simulation.snapshot import Box, HaloCatalogue, Snapshot

box = Box.of(FIDUCIAL, float(sys.argv[1]) if len(sys.argv) > 1 else 500.0, z=0.0)
tables, rng = HaloEmulator().predict(FIDUCIAL), np.random.default_rng(0)
count = int(tables.cumulative_abundance(12.0) * box.volume)
masses = 10 ** tables.mass_at_density(np.log10(np.arange(1, count + 1) / box.volume))
haloes = HaloCatalogue(box, masses, rng.uniform(0, box.size, (count, 3)), np.zeros((count, 3)))
galaxies = populate(haloes, FIDUCIAL_HOD, tables.concentration)
following = rng.choice(galaxies.positions, 100_000) + rng.normal(0, 1, (100_000, 3))
matter = Snapshot(box, np.concatenate([following, rng.uniform(0, box.size, (900_000, 3))]))
edges = {kind: np.geomspace(low, high, bins + 1) for kind, (low, high, bins) in DEFAULT_BINS.items()}


def timed(label, call, *arguments, **options):
    start = time.process_time()
    result = call(*arguments, **options)
    print(f"{label}: {time.process_time() - start:.2f} s", flush=True)
    return result


def ours(label, **options):
    return timed(label, galaxy_statistics.measure_galaxies, galaxies, matter=matter, **options)


def tree_counts(lenses, particles, radii, regions):
    def tree(points):
        return cKDTree(points[:, :2], boxsize=box.size, balanced_tree=False)

    others, labels = tree(particles), regions.of(lenses)
    rings = [
        tree(lenses[labels == region]).count_neighbors(others, radii, cumulative=False)
        for region in range(regions.count)
    ]
    return np.cumsum(rings, axis=1, dtype=float)


print(f"{len(galaxies)} galaxies in {count} haloes")
ours("loading or compiling the kernels", xi_edges=[0.1, 0.2])
ours("xi_gg", xi_edges=edges["xi_gg"])
ours("multipoles", multipole_edges=edges["xi_0"])
wp = ours("w_p, with its jackknife", wp_edges=edges["wp"]).values[1:]
for kind in (np.float32, np.float64):
    x, y, z = galaxies.redshift_space.T.astype(kind, order="C")
    theirs = timed(f"  Corrfunc, {kind.__name__}", corrfunc_wp, box.size, 100.0, 1, edges["wp"], x, y, z)
print(f"  they differ by {np.abs((wp + 200) / (theirs['wp'] + 200) - 1).max():.1e} of the pairs")
mapped = ours("DeltaSigma, with its jackknife", delta_sigma_edges=edges["delta_sigma"])
with patch.object(galaxy_statistics, "projected_counts", tree_counts):
    counted = ours("  with every pair from a k-d tree", delta_sigma_edges=edges["delta_sigma"])
errors = np.sqrt(counted.covariance.diagonal())
print(f"  values differ by {np.abs((mapped.values - counted.values) / errors).max():.3f} of their errors")
print(f"  errors differ by {np.abs(np.sqrt(mapped.covariance.diagonal()) / errors - 1).max():.2%}")
