"""The analytic covariance of a sample's probes in bins. docs/mocks.md gives the terms."""

import math
from collections.abc import Sequence

import numpy as np

from mgemu_cobaya.galaxies import observables
from mgemu_cobaya.galaxies.halo_model import HaloModel
from mgemu_cobaya.galaxies.occupation import Occupation
from mgemu_cobaya.galaxies.statistics import Galaxies
from mgemu_cobaya.halos.matter import MatterTables
from mgemu_cobaya.inference.halo_noise import halo_noise
from mgemu_cobaya.inference.measurement import Probe, check_size
from mgemu_cobaya.inference.multipole_covariance import GaussianMultipoles, multipole_pair_noise
from mgemu_cobaya.inference.survey import Survey
from mgemu_cobaya.numerics.arrays import Array
from mgemu_cobaya.probes.geometry import (
    FINE_K,
    MODES,
    ball_window,
    ring_areas,
)
from mgemu_cobaya.probes.multipoles import Multipole
from mgemu_cobaya.probes.predictor import Predictor, rows_of


def analytic_covariance(
    model: HaloModel, occupation: Occupation, galaxies: Galaxies, probes: Sequence[Probe], survey: Survey
) -> Array:
    """The covariance of the probes' values, joined in order. `model` made `galaxies` from `occupation`."""
    check_size(sum(probe.values.size for probe in probes))
    for probe in probes:
        if (probe.upper == probe.lower).any():
            raise ValueError(f"the noise of {probe.kind} depends on the bins' widths, and these have none")
    of_halos, response = halo_noise(model, occupation, galaxies, probes)
    total = of_halos + gaussian_covariance(galaxies, probes, survey) + pair_noise(galaxies, probes)
    total /= survey.volume_mpc
    if not survey.periodic:
        radius = math.cbrt(3 * survey.volume_mpc / (4 * math.pi))
        total += np.outer(response, response) * sphere_variance(galaxies.halos.matter, radius)
    return total


def sphere_variance(matter: MatterTables, radius: float) -> float:
    """The variance of the linear overdensity in a sphere."""
    return float(MODES * FINE_K / math.pi * matter.linear_power(FINE_K) @ ball_window(radius * FINE_K) ** 2)


def gaussian_covariance(galaxies: Galaxies, probes: Sequence[Probe], survey: Survey) -> Array:
    """Sample variance and shape noise, with their products with shot noise, times the volume.

    Each probe averages the modes along the line of sight under a top hat, of `height` and of `reach`
    in wavenumber. That is exact for xi_gg, and Limber's approximation for the projected probes.
    """
    matter = galaxies.halos.matter
    shot, clustering, cross = (
        1 / galaxies.number_density,
        galaxies.power_gg(FINE_K),
        galaxies.power_gm(FINE_K),
    )
    lensed = any(probe.lensed for probe in probes)
    shape, structure, depth = survey.lensing_noise(matter, FINE_K) if lensed else (0.0, 0 * FINE_K, 1.0)
    surface_density = matter.cosmology.matter_density * observables.PER_SQUARE_PARSEC
    # By the number of lensing probes in the pair. The white parts would not converge, and are known.
    spectra = (
        2 * clustering * (clustering + 2 * shot),
        2 * (clustering + shot) * cross * surface_density,
        (cross**2 + ((clustering + shot) * structure + clustering * shape) / depth) * surface_density**2,
    )
    heights, reaches = zip(*(probe.sight_line(FINE_K, depth) for probe in probes), strict=True)
    windows = [probe.window(FINE_K) * height for probe, height in zip(probes, heights, strict=True)]
    multipoles = GaussianMultipoles(galaxies, probes, depth, surface_density)

    def block(i: int, j: int) -> Array:
        if isinstance(probes[i], Multipole):
            return multipoles.block(probes[i], probes[j])
        if isinstance(probes[j], Multipole):
            return block(j, i).T
        weights = spectra[probes[i].lensed + probes[j].lensed] * MODES * np.minimum(reaches[i], reaches[j])
        values = (windows[i] * (weights / math.pi)) @ windows[j].T
        if i == j and probes[i].lensed:
            values += np.diag(shot * shape * surface_density**2 / ring_areas(probes[i]))
        return values

    return np.block([[block(i, j) for j in range(len(probes))] for i in range(len(probes))])


def pair_noise(galaxies: Galaxies, probes: Sequence[Probe]) -> Array:
    """The Poisson noise of the pair counts, times the volume."""
    values, rows = (
        Predictor(probes, galaxies.halos.z)(galaxies),
        dict(zip(probes, rows_of(probes), strict=True)),
    )
    predicted = {probe: values[rows[probe]] for probe in probes}
    noise = multipole_pair_noise(galaxies, probes)
    for probe in probes:
        for other, block in probe.pair_noise(predicted).items():
            noise[rows[probe], rows[other]], noise[rows[other], rows[probe]] = block, block.T
    noise *= 2 / galaxies.number_density**2
    return noise
