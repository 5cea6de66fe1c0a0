"""Measurements made by the model itself."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mgemu_cobaya.cosmology import Gravity
from mgemu_cobaya.emulators.halo_emulator import HaloEmulator
from mgemu_cobaya.galaxies.occupation import FIDUCIAL_HOD, OCCUPATIONS
from mgemu_cobaya.inference.covariance import analytic_covariance
from mgemu_cobaya.inference.measurement import Kind, Measurement, Probe, check_size
from mgemu_cobaya.inference.sample_model import SampleModel
from mgemu_cobaya.inference.survey import Survey
from mgemu_cobaya.inference.truth import mock_label, split_parameters
from mgemu_cobaya.numerics.arrays import floats
from mgemu_cobaya.probes import PROBES, DeltaSigma, Wp, probe_class

DEFAULT_BINS = {name: probe.mock_bins for name, probe in PROBES.items() if probe.mock_bins}
DEFAULT_KINDS = tuple(name for name, probe in PROBES.items() if probe.in_default_mock)
DEFAULT_PI_MAX = Wp.mock_options["pi_max"]


def blank_probe(
    kind: Kind,
    bins: Sequence[float] | None = None,
    pi_max: float = DEFAULT_PI_MAX,
    rp_cut: float | None = None,
) -> Probe:
    """A probe for `make_mock` to fill.

    Parameters
    ----------
    kind
        The name of the probe.
    bins
        The smallest radius and the largest, in Mpc/h, and the number of logarithmic bins.
    pi_max
        The line-of-sight limit in Mpc/h, for a probe that has one.
    rp_cut
        For a multipole, the r_p in Mpc/h under which pairs are left out.
    """
    probe = probe_class(kind)
    if probe.mock_bins is None:
        return Probe(kind, np.ones(1))
    smallest, largest, count = probe.mock_bins if bins is None else floats("bins", bins)
    if not (0 < smallest < largest and count >= 1 and count % 1 == 0):
        raise ValueError(f"the bins of {kind} need 0 < min < max and a whole count, not {bins}")
    check_size(int(count))
    edges = np.geomspace(smallest, largest, int(count) + 1)
    given = {"pi_max": pi_max, "rp_cut": rp_cut}
    options: dict = {**probe.mock_options, **{name: given[name] for name in given if name in probe.options}}
    return Probe(kind, np.ones(int(count)), edges[:-1], edges[1:], **options)


def make_mock(
    gravity: Gravity = "GR",
    parameters: Mapping[str, float] | None = None,
    z: float = 0.0,
    probes: Sequence[Probe] | None = None,
    survey: Survey | None = None,
    seed: int | None = None,
    emulator: HaloEmulator | None = None,
    **model_options: Any,
) -> Measurement:
    """The model's prediction with an analytic covariance, in true distances.

    Parameters
    ----------
    gravity
        "GR", "fR" or "nDGP".
    parameters
        Cosmology, occupation and survey terms. Those left out are the fiducial cosmology, with F5 or N1,
        and the fiducial Zheng07 occupation.
    z
        The redshift.
    probes
        Their bins are used and their values are not. By default n_g, xi_gg and DeltaSigma.
    survey
        Its volume and its lensed sources set the covariance. By default, `Survey()`.
    seed
        Draws noise from the covariance. Without it the mock is noiseless.
    emulator
        By default, the shipped weights.
    **model_options
        `occupation`, `log10_mass_range`, `satellite_concentration` and `satellite_profile`.
    """
    probes = tuple(map(blank_probe, DEFAULT_KINDS) if probes is None else probes)
    survey, size = survey or Survey(), sum(probe.values.size for probe in probes)
    check_size(size)
    if {"magnification_slope", "source_z_shift"} & {*(parameters or ())}:
        probes = tuple(_with_sources(probe, survey, z) for probe in probes)
    blank = Measurement(z, probes, np.eye(size))
    emulator = emulator or HaloEmulator()
    emulator.check_covers(gravity, z)
    sample = SampleModel(probes, z, **model_options)
    defaults = vars(FIDUCIAL_HOD) if sample.occupation is type(FIDUCIAL_HOD) else {}
    cosmology, own = split_parameters(emulator, gravity, defaults, parameters, sample.parameter_names)
    if missing := [name for name in sample.required_parameters if name not in own]:
        raise ValueError(f"the occupation {sample.occupation.__name__} needs values of {', '.join(missing)}")

    galaxies = sample.galaxies(emulator.predict(cosmology, z), own)
    occupation, _ = sample.occupation_and_terms(own)
    covariance = analytic_covariance(sample.model, occupation, galaxies, probes, survey)
    values = sample.predictor(galaxies)
    mock = replace(blank, covariance=covariance).select()
    if seed is not None:
        values = values + np.linalg.cholesky(mock.covariance) @ np.random.default_rng(seed).normal(size=size)
    options = {name: _storable(value) for name, value in model_options.items() if value is not None}
    described = "".join(f"; {name}: {value}" for name, value in options.items())
    return replace(
        mock,
        probes=tuple(replace(probe, values=values[mock.slices[probe.kind]]) for probe in probes),
        truth={**cosmology.parameters, **own},
        description=f"{mock_label(gravity, seed)} {survey}{described}",
        model_options=options | {"halo_definition": emulator.halo_definition},
    )


def _with_sources(probe: Probe, survey: Survey, z: float) -> Probe:
    lacks_them = isinstance(probe, DeltaSigma) and probe.sources is None
    return replace(probe, z_source=survey.redshifts(z)[1]) if lacks_them else probe


def _storable(option: Any) -> Any:
    """As a run file would give it."""
    if isinstance(option, type):
        return (
            option.__name__
            if option in OCCUPATIONS.values()
            else f"{option.__module__}.{option.__qualname__}"
        )
    return np.asarray(option).tolist()
