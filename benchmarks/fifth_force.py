"""What sets the response of haloes to f(R) gravity in the solver.

    NUMBA_NUM_THREADS=1 python benchmarks/fifth_force.py FOLDER screening
    NUMBA_NUM_THREADS=1 python benchmarks/fifth_force.py FOLDER response [particles a side [variants]]

`screening` compares the fifth force in haloes with the field equation's on a mesh three times as fine.
`response` compares runs in F5 and GR with the emulator, which follows FORGE. The particles are 1 Mpc/h apart.
Snapshots are kept in FOLDER, and used again.
"""

import sys
import time
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.spatial import cKDTree

from mgemu_cobaya import HaloEmulator
from mgemu_cobaya.cosmology import FIDUCIAL
from mgemu_cobaya.simulation.cells import as_rows
from mgemu_cobaya.simulation.chameleon import Chameleon
from mgemu_cobaya.simulation.device import f32, to_host
from mgemu_cobaya.simulation.gadget import read_snapshot
from mgemu_cobaya.simulation.gadget_writer import write_snapshot
from mgemu_cobaya.simulation.gravity import Gravity
from mgemu_cobaya.simulation.halo_finder import find_spheres
from mgemu_cobaya.simulation.initial_conditions import initial_conditions
from mgemu_cobaya.simulation.pair_force import CHARGE, MOMENTA, WIDE
from mgemu_cobaya.simulation.particle_mesh import PairForce, evolve
from mgemu_cobaya.simulation.runs import with_gravity

SHIPPED = "shipped-factor"
VARIANTS = {
    "default": {},
    SHIPPED: {},
    "longer-steps": {"steps": 30},
    "shorter-steps": {"steps": 120},
    "finer-mesh": {"mesh": 4},
    "softer": {"pair_force": PairForce(softening=0.08)},
}


def screening_of(variant):
    """In the shipped runs every particle had the same charge, and the thin-shell factor counted the whole
    depth of the pair potential, though the mesh's field had already fallen by most of it."""
    present = Chameleon.screening

    def shipped(self, cells, delta, source, a):
        screening = present(self, cells, delta, source, a)
        cells.points[CHARGE] = 1
        return screening._replace(boost=f32(1 / 3 / (1 + 0.28 * self._constants(a)[0])), radius=f32(WIDE))

    return patch.object(Chameleon, "screening", shipped) if variant == SHIPPED else nullcontext()


def final_state(folder, n, model, variant="default"):
    variant = "default" if (model, variant) == ("GR", SHIPPED) else variant
    if not (path := Path(folder) / f"{model}_{n}_{variant}.hdf5").exists():
        start, initial = time.process_time(), initial_conditions(FIDUCIAL, float(n), n, 1, amplitudes="fixed")
        options = dict(VARIANTS[variant])
        mesh = n * options.pop("mesh", 2)
        with screening_of(variant):
            write_snapshot(*evolve(initial, with_gravity(FIDUCIAL, model), mesh, **options), path)
        print(f"  {path.stem} took {time.process_time() - start:.0f} s", flush=True)
    return read_snapshot(path)


def screening(folder):
    snapshot = final_state(folder, 64, "F5")
    haloes, box = find_spheres(snapshot), snapshot.box
    distances, hosts = cKDTree(haloes.positions, boxsize=box.size).query(snapshot.positions)
    offsets = box.separation(snapshot.positions, haloes.positions[hosts])
    masses, radii = [12.4, 12.8, 13.2, 13.6, 13.9, 14.3, 15.0], [0.2, 0.5, 1.0, 2.0]

    def virials(model, mesh, softening):
        gravity = Gravity(with_gravity(FIDUCIAL, model), box.size, mesh, softening)
        points = as_rows(snapshot.positions * mesh / box.size, np.zeros((len(snapshot), gravity.rows - 3)))
        cells = gravity.sort(points, len(snapshot))
        gravity.mesh_kick(cells, 1.0, 1.0)
        gravity.pair_kick(cells, 1.0)
        forces = to_host(cells.points[MOMENTA]).T[np.argsort(to_host(cells.order))]
        where = haloes.log10_masses[hosts], distances / haloes.radii[hosts]
        return np.histogram2d(*where, (masses, radii), weights=(forces * offsets).sum(axis=1))[0]

    print(f"The fifth force over its unscreened value, between log10 M of {masses}, and r / R200c of {radii}")
    newtons = {384: virials("GR", 384, None), 128: virials("GR", 128, 0.07)}  # with similar softenings
    for model in ("F5", "F5.5", "F6"):
        fine = 3 * (virials(model, 384, None) / newtons[384] - 1)
        print(f"{model}, fine mesh:", fine.round(2).tolist())
        for variant in ("default", SHIPPED):
            with screening_of(variant):
                share = 3 * (virials(model, 128, 0.07) / newtons[128] - 1)
            print(f"  {variant}:", share.round(2).tolist())
            print("    rms error in each shell:", np.sqrt(np.mean((share - fine) ** 2, axis=0)).round(3))


def response(folder, n="64", *variants):
    n, shell = int(n), np.array([0.15, 0.3])
    tables = [HaloEmulator(halo_definition="groups").predict(with_gravity(FIDUCIAL, m)) for m in ("GR", "F5")]
    ranks = np.rint(tables[0].cumulative_abundance([14.3, 13.7, 13.1, 12.6]) * n**3).astype(int)

    def in_ranks(values):
        return np.add.reduceat(values[: ranks[-1]], ranks[:-1]) / np.diff(ranks)

    def summary(snapshot):
        haloes, tree = find_spheres(snapshot), cKDTree(snapshot.positions, boxsize=n)
        centres = cKDTree(haloes.positions[: round(10**-3.5 * n**3)], boxsize=n)
        return np.append(
            in_ranks(np.log(haloes.masses)), np.log(np.diff(centres.count_neighbors(tree, shell)))
        )

    densities, r = np.log10((np.arange(ranks[-1]) + 0.5) / n**3).clip(-6), np.linspace(*shell, 20)
    gr, f5 = (
        np.append(
            in_ranks(np.log(10) * each.mass_at_density(densities)), np.log(each.xi_hm_above(r, -3.5) @ r**2)
        )
        for each in tables
    )
    print(f"ln of F5 over GR: the mean mass between ranks {ranks} (10^14.3, 13.7, 13.1 and 12.6 in GR),")
    print(f"and xi_hm over {shell} Mpc/h.\nemulator: {(f5 - gr).round(3)}")
    for variant in variants or VARIANTS:
        gr, f5 = (summary(final_state(folder, n, model, variant)) for model in ("GR", "F5"))
        print(f"{variant}: {(f5 - gr).round(3)}", flush=True)


if __name__ == "__main__":
    {"screening": screening, "response": response}[sys.argv[2]](sys.argv[1], *sys.argv[3:])
