"""Tabulate Dark Emulator's halo clustering, an input of `profile_accuracy.py`.

Run it in an environment of its own: pip install dark_emulator "scipy<1.14" "numpy<2".
Usage: python benchmarks/tabulate_dark_emulator.py OUT.npz
"""

import sys

import numpy as np
from dark_emulator import darkemu

OMEGA_B_H2, N_S, OMEGA_NU_H2 = 0.02225, 0.9645, 0.00064
# (omega_cdm, Omega_Lambda, ln 1e10 A_s): Planck, and points towards the edges of both emulators.
COSMOLOGIES = [(0.1198, 0.6844, 3.094), (0.1198, 0.6844, 2.75), (0.11, 0.77, 3.1), (0.13, 0.60, 2.85)]
REDSHIFTS = [0.0, 0.5, 1.0]
LOG10_DENSITIES = np.array([-2.6, -3.0, -3.5, -4.0, -4.5])
R = np.geomspace(0.3, 100, 61)


def vector_of(cosmology):
    return np.array([OMEGA_B_H2, *cosmology, N_S, -1.0])


def parameters_of(cosmology, emulator):
    """Our parameters, given an emulator that has been set to this cosmology."""
    omega_cdm, omega_lambda, _ = cosmology
    omegam = 1 - omega_lambda
    h = np.sqrt((OMEGA_B_H2 + omega_cdm + OMEGA_NU_H2) / omegam)
    s8 = float(emulator.get_sigma8()) * np.sqrt(omegam / 0.3)
    return {"omegam": omegam, "h": h, "S8": s8, "omegab": OMEGA_B_H2 / h**2, "ns": N_S}


def tables(emulator, cosmology, z):
    return {
        "parameters": [*parameters_of(cosmology, emulator).values(), z],
        "bias": [np.ravel(emulator.get_bias(density, z))[0] for density in LOG10_DENSITIES],
        "xi_hh": [emulator.get_xiauto(R, density, density, z) for density in LOG10_DENSITIES],
        "xi_hm": [emulator.get_xicross(R, density, z) for density in LOG10_DENSITIES],
    }


if __name__ == "__main__":
    emulator, rows = darkemu.base_class(), []
    for cosmology in COSMOLOGIES:
        emulator.set_cosmology(vector_of(cosmology))
        rows += [tables(emulator, cosmology, z) for z in REDSHIFTS]
    joined = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    np.savez(sys.argv[1], r=R, log10_density=LOG10_DENSITIES, **joined)
