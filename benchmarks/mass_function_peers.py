"""Compare the mass function of groups with e-MANTIS, Mira-Titan and published M200c fits.

Needs the train and test extras. Dark Emulator needs an environment of its own, with scipy < 1.14.
Run: python benchmarks/mass_function_peers.py [--weights FOLDER] [--dark-python THAT/bin/python]
"""

import argparse
import json
import subprocess
from dataclasses import replace
from functools import cache

import MiraTitanHMFemulator
import numpy as np
from colossus.cosmology import cosmology as colossus
from colossus.halo.mass_adv import changeMassDefinitionCModel
from colossus.lss.mass_function import massFunction
from emantis.halo_mass_function import HMFEmulator
from scipy.integrate import cumulative_trapezoid

from mgemu_cobaya import HaloEmulator
from mgemu_cobaya.cosmology import FIDUCIAL
from mgemu_cobaya.numerics.arrays import rms

PARSER = argparse.ArgumentParser(description=__doc__)
PARSER.add_argument("--weights")
PARSER.add_argument("--dark-python")
ARGUMENTS = PARSER.parse_args()

EMULATOR = HaloEmulator(ARGUMENTS.weights, "groups")
EMANTIS = HMFEmulator("fR", "200c", verbose=False)
HIGHEST_MASS = {0.0: 15.0, 0.25: 14.8, 0.5: 14.6, 0.75: 14.4, 1.0: 14.4}  # of e-MANTIS, at each redshift
OVERLAP = tuple(np.linspace(13.1, 14.1, 11))
STRENGTHS = (-4.5, -5.0, -5.5, -6.0)
WEAKEST = -7.0  # stands in for GR, in both emulators


@cache
def theirs(cosmology, log10_fR0, z, masses):
    """ln dn/dlnM from e-MANTIS, and its stated error."""
    point = {
        "Omega_m": cosmology.omegam,
        "Omega_b": cosmology.omegab,
        "h": cosmology.h,
        "n_s": cosmology.ns,
        "sigma8_lcdm": cosmology.sigma8,
        "logfR0": -log10_fR0,
    }
    value, error = EMANTIS.predict_hmf(10 ** np.array(masses), point, 1 / (1 + z), return_std=True)
    return np.log(value), error / value


def ours(cosmology, log10_fR0, z, masses):
    return np.log(EMULATOR.predict(replace(cosmology, log10_fR0=log10_fR0), z).mass_function(masses))


def boost_residual(cosmology, log10_fR0, z, masses):
    """Ours minus theirs in ln(boost)."""
    return (ours(cosmology, log10_fR0, z, masses) - ours(cosmology, WEAKEST, z, masses)) - (
        theirs(cosmology, log10_fR0, z, masses)[0] - theirs(cosmology, WEAKEST, z, masses)[0]
    )


def trend_residual(cosmology, z):
    """Ours minus theirs in ln[n(z) / n(0)]."""
    now, then = (
        ours(cosmology, WEAKEST, t, OVERLAP) - theirs(cosmology, WEAKEST, t, OVERLAP)[0] for t in (0.0, z)
    )
    return then - now


def summary(values, unit):
    return f"{rms(values):.1f}{unit} ({np.abs(values).max():.1f}{unit})"


def compare_with_emantis():
    print("Against e-MANTIS at the fiducial cosmology, for log10_fR0 = -4.5 to -6: rms (largest)")
    print(f"{'z':>5} {'boost, 13.1-14.1':>20} {'boost above, in its sigmas':>28} {'n(z) / n(0)':>16}")
    for z, highest in HIGHEST_MASS.items():
        above = tuple(np.arange(14.2, highest + 0.01, 0.1).round(2))
        inside = 100 * np.array([boost_residual(FIDUCIAL, f, z, OVERLAP) for f in STRENGTHS])
        pulls = [boost_residual(FIDUCIAL, f, z, above) / theirs(FIDUCIAL, f, z, above)[1] for f in STRENGTHS]
        trend = 100 * trend_residual(FIDUCIAL, z)
        print(f"{z:5.2f} {summary(inside, '%'):>20} {summary(pulls, ''):>28} {summary(trend, '%'):>16}")


def use_in_colossus(c):
    colossus.setCosmology(
        "fiducial",
        flat=True,
        H0=100 * c.h,
        Om0=c.omegam,
        Ob0=c.omegab,
        sigma8=c.sigma8,
        ns=c.ns,
        persistence="",
    )


def compare_with_fits():
    use_in_colossus(FIDUCIAL)
    masses = np.linspace(14.1, 15.0, 10)
    print("\nLCDM dn/dM over 10^14.1-10^15 at the fiducial cosmology, z = 0: rms (largest)")
    for model, options in {
        "tinker08": {},
        "bocquet16": {"hydro": False},
        "watson13": {},
        "despali16": {},
    }.items():
        fit = massFunction(10**masses, 0.0, mdef="200c", model=model, q_out="dndlnM", **options) * np.log(10)
        residual = 100 * (EMULATOR.predict(FIDUCIAL).mass_function(masses) / fit - 1)
        print(f"{model:>10} {summary(residual, '%'):>15}")


DARK_JOB = """
import json, sys
import numpy as np
from dark_emulator import darkemu
parameters, masses, redshifts = json.loads(sys.argv[1])
emulator = darkemu.base_class()
emulator.set_cosmology(np.array([parameters]))
densities = [[float(emulator.mass_to_dens(mass, z)) for mass in masses] for z in redshifts]
print(json.dumps([float(emulator.get_sigma8()), densities]))
"""


def compare_with_dark_emulator(python):
    """Its masses are M200m, which colossus converts with NFW profiles."""
    c, masses, redshifts = FIDUCIAL, 10 ** np.arange(12.5, 14.6, 0.5), (0.0, 0.5, 1.0)
    cold = (c.omegam - c.omegab) * c.h**2 - 0.00064  # it counts neutrinos in Omega_m
    job = json.dumps([[c.omegab * c.h**2, cold, 1 - c.omegam, 3.07, c.ns, -1.0], masses.tolist(), redshifts])
    printed = subprocess.run([python, "-c", DARK_JOB, job], capture_output=True, text=True, check=True).stdout
    sigma8, densities = json.loads(printed.splitlines()[-1])
    c = replace(c, S8=c.S8 * sigma8 / c.sigma8)
    use_in_colossus(c)
    ratios = []
    for z, density in zip(redshifts, densities, strict=True):
        converted = np.log10(changeMassDefinitionCModel(masses, z, "200m", "200c")[0])
        ratios.append(EMULATOR.predict(c, z).cumulative_abundance(converted) / density)
    print("\nn(>M, z) / n(>M, 0) against Dark Emulator, for M200m of 10^12.5-10^14.5: rms (largest)")
    for z, ratio in zip(redshifts[1:], ratios[1:], strict=True):
        print(f"{z:5.2f} {summary(100 * (ratio / ratios[0] - 1), '%'):>15}")


def compare_with_mira_titan():
    c, fine = FIDUCIAL, np.linspace(13.0, 16.0, 601)
    point = {"Ommh2": c.omegam * c.h**2, "Ombh2": c.omegab * c.h**2, "Omnuh2": 0.0, "n_s": c.ns, "h": c.h}
    point |= {"sigma_8": c.sigma8, "w_0": -1.0, "w_a": 0.0}
    peer = MiraTitanHMFemulator.Emulator()

    def ratios(z):
        """Ours over theirs, of dn/dM and of n(>M), and where they have over 1e-7 haloes per (Mpc/h)^3."""
        per_decade = np.log(10) * peer.predict(dict(point), z, 10**fine, get_errors=False)[0][0]
        above = 1e-30 - cumulative_trapezoid(per_decade[::-1], fine[::-1], initial=0)[::-1]
        halos, per_decade = EMULATOR.predict(c, z), 1e-30 + per_decade
        return halos.mass_function(fine) / per_decade, halos.cumulative_abundance(fine) / above, above > 1e-7

    clusters, (differential, today, _) = (fine >= 14.1) & (fine <= 15.0), ratios(0.0)
    print(f"{'Mira-Titan':>10} {summary(100 * (differential[clusters] - 1), '%'):>15}")
    print("\nn(>M, z) / n(>M, 0) against Mira-Titan, from 10^13 to where n = 1e-7: rms (largest)")
    for z in (0.25, 0.5, 0.75, 1.0, 1.5, 2.0):
        _, then, common = ratios(z)
        print(f"{z:5.2f} {summary(100 * (then / today - 1)[common], '%'):>15}")


if __name__ == "__main__":
    compare_with_emantis()
    compare_with_fits()
    compare_with_mira_titan()
    if ARGUMENTS.dark_python:
        compare_with_dark_emulator(ARGUMENTS.dark_python)
