"""The solver against Newton's force, against linear theory and against PySCo.

    NUMBA_NUM_THREADS=1 python benchmarks/particle_mesh.py force | linear | pysco

`pysco` needs `pip install pysco-nbody`, and compares the mesh force alone.
"""

import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np

from mgemu_cobaya.cosmology import FIDUCIAL
from mgemu_cobaya.halos.growth import solve_growth
from mgemu_cobaya.simulation.cells import as_rows
from mgemu_cobaya.simulation.device import to_host
from mgemu_cobaya.simulation.gravity import Gravity
from mgemu_cobaya.simulation.initial_conditions import initial_conditions
from mgemu_cobaya.simulation.mesh import power_spectrum
from mgemu_cobaya.simulation.particle_mesh import evolve
from mgemu_cobaya.simulation.runs import with_gravity
from mgemu_cobaya.simulation.snapshot import Snapshot


def our_power(initial, model, mesh):
    start = time.process_time()
    (final,) = evolve(initial, with_gravity(FIDUCIAL, model), mesh, steps=50, pair_force=None)
    print(f"  ours, {model}: {time.process_time() - start:.1f} s", flush=True)
    return power_spectrum(final, mesh)


def force():
    """Around 20 point masses in turn. Probes have mass too, so a run without the point is taken off."""
    size, softening, rng, weight = 64.0, 0.04, np.random.default_rng(0), 2000
    gravity, radii, ratios = Gravity(FIDUCIAL, size, 128, softening), np.geomspace(3 * softening, 8, 24), []

    def total_force(positions):
        cells = gravity.sort(as_rows(2 * positions, 0 * positions), len(positions))
        gravity.mesh_kick(cells, 1.0, 1.0)
        gravity.pair_kick(cells, 1.0)
        return to_host(cells.points[3:6]).T[np.argsort(to_host(cells.order))] / 2 * len(positions)

    for centre in rng.uniform(0, size, (20, 3)):
        directions = rng.standard_normal((radii.size, 40, 3))
        directions /= np.linalg.norm(directions, axis=-1, keepdims=True)
        probes = (centre + radii[:, None, None] * directions).reshape(-1, 3)
        pull = total_force(np.concatenate([probes, [centre] * weight]))[: len(probes)] - total_force(probes)
        newtons = weight * (size**3 / (4 * np.pi * radii**2) - radii / 3)  # less the mean density's
        ratios.append(-(pull.reshape(directions.shape) * directions).sum(axis=-1) / newtons[:, None])
    mean, scatter = np.mean(ratios, axis=(0, 2)), np.std(ratios, axis=(0, 2))
    print(
        f"from 3 softening lengths to 8 spacings, the mean is within {np.abs(mean - 1).max():.2%} of Newton's"
    )
    print(f"single pairs scatter by up to {scatter.max():.1%}, at {radii[scatter.argmax()]:.2f} spacings")


def linear():
    """The amplitude today of a box's longest waves, from a faint start, over linear theory's."""
    for size in (64.0, 512.0):
        for model in ("GR", "F6", "F5", "F4", "N5", "N1", "N0.3"):
            cosmology = with_gravity(FIDUCIAL, model)
            initial = initial_conditions(
                cosmology, size, 32, 0, lambda k, size=size: size**3 / 3e5 * (k * size < 7), "fixed"
            )
            k, (final,) = 2 * np.pi / size, evolve(initial, cosmology, 64)
            found = np.sqrt(power_spectrum(final, 64)[1][0] / power_spectrum(initial, 64)[1][0])
            theory = solve_growth(cosmology, k, 0.0)[0] / solve_growth(FIDUCIAL, k, initial.box.z)[0]
            print(f"{model}, k = {k:.3f} h/Mpc: {found / theory - 1:+.2%}", flush=True)


def pysco_power(initial, model, mesh):
    """PySCo's own run, from our particles. Its units are the box, and a^2 / H0 for time."""
    import pysco

    box, a = initial.box, 1 / (1 + initial.box.z)
    particles = (
        initial.positions / np.float32(box.size),
        initial.velocities * np.float32(a / (100 * box.size)),
    )
    pysco.main.initial_conditions.read_hdf5 = lambda settings: particles
    with tempfile.TemporaryDirectory() as folder:
        theory = (
            {"theory": "newton"} if model == "GR" else {"theory": "fr", "fR_logfR0": int(model[1]), "fR_n": 1}
        )
        settings = {
            "H0": 100 * box.h, "Om_m": box.omegam, "T_cmb": 0.0, "N_eff": 0.0, "w0": -1.0, "wa": 0.0,
            "boxlen": box.size, "ncoarse": int(np.log2(mesh)), "npart": len(initial), "z_start": box.z,
            "initial_conditions": "ours.h5", "base": folder, "z_out": "[0]",
            "output_snapshot_format": "HDF5", "save_power_spectrum": "no", "integrator": "leapfrog",
            "n_reorder": 50, "mass_scheme": "CIC", "Courant_factor": 1.0, "max_aexp_stepping": 10,
            "linear_newton_solver": "multigrid", "gradient_stencil_order": 5, "Npre": 2, "Npost": 1,
            "epsrel": 1e-2, "nthreads": 1, "verbose": 0,
        }  # fmt: skip
        start = time.process_time()
        pysco.run({**settings, **theory})
        print(f"  PySCo, {model}: {time.process_time() - start:.1f} s, with any compiling", flush=True)
        with h5py.File(next(Path(folder).glob("output_00001/*.h5"))) as file:
            return power_spectrum(Snapshot(box, file["position"][()] * box.size), mesh)


def against_pysco():
    initial = initial_conditions(FIDUCIAL, 100.0, 64, seed=0, mesh_only=True)
    (k, ours_gr), (_, theirs_gr) = our_power(initial, "GR", 128), pysco_power(initial, "GR", 128)
    kept = k < 1.05
    print(f"GR: P within {np.abs(ours_gr / theirs_gr - 1)[kept].max():.2%} to k = {k[kept].max():.2f}")
    for model in ("F6", "F5", "F4"):
        ours = our_power(initial, model, 128)[1] / ours_gr
        theirs = pysco_power(initial, model, 128)[1] / theirs_gr
        print(f"{model}: boost within {np.abs(ours / theirs - 1)[kept].max():.2%}")
        print("  ours ", ours[kept][::3].round(4), "\n  PySCo", theirs[kept][::3].round(4), flush=True)


if __name__ == "__main__":
    {"force": force, "linear": linear, "pysco": against_pysco}[sys.argv[1]]()
