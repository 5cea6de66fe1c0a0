"""Particle-mesh stand-ins for the paper's six simulations."""

import math
from dataclasses import dataclass

from mgemu_cobaya.cosmology import Cosmology
from mgemu_cobaya.simulation.halo_finder import find_haloes
from mgemu_cobaya.simulation.initial_conditions import initial_conditions
from mgemu_cobaya.simulation.particle_mesh import evolve
from mgemu_cobaya.simulation.runs import with_gravity
from mgemu_cobaya.simulation.snapshot import HaloCatalogue, Snapshot

MODELS = ("GR", "F6", "F5", "F4", "N5", "N1")
LINKING_LENGTH = 0.2
PLANCK_2015 = Cosmology(0.3089, h=0.6774, S8=0.8159 * math.sqrt(0.3089 / 0.3), omegab=0.0486, ns=0.9667)


@dataclass(frozen=True)
class Demo:
    """The size of the runs, whose mesh is twice as fine as the particles."""

    box_size: float
    particles_per_side: int
    steps: int

    def start(self, seed: int) -> Snapshot:
        return initial_conditions(PLANCK_2015, self.box_size, self.particles_per_side, seed, mesh_only=True)

    def run(self, initial: Snapshot, model: str, progress: bool = False) -> tuple[Snapshot, HaloCatalogue]:
        cosmology, label = with_gravity(PLANCK_2015, model), model if progress else None
        (final,) = evolve(
            initial, cosmology, 2 * self.particles_per_side, steps=self.steps, progress=label, pair_force=None
        )
        return find_haloes(final, LINKING_LENGTH, progress=label and f"{label} haloes")


FULL_DEMO = Demo(62.0, 128, steps=40)
QUICK_DEMO = Demo(48.0, 64, steps=20)
