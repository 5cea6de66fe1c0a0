"""The likelihood of one cluster survey, for Cobaya and for plain Python."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import cast

import numpy as np

from mgemu_cobaya.clusters.comparison import ClusterComparison
from mgemu_cobaya.clusters.counts import CountModel, MassCalibration, table_redshifts
from mgemu_cobaya.clusters.data import ClusterData
from mgemu_cobaya.cosmology import Cosmology, Domain, Gravity
from mgemu_cobaya.emulators.halo_emulator import HaloEmulator
from mgemu_cobaya.halos.tables import HaloTables
from mgemu_cobaya.inference.likelihood import Errors, Inputs, Member, Parameters, checked_reference
from mgemu_cobaya.inference.model_error import ModelError
from mgemu_cobaya.numerics.arrays import Array
from mgemu_cobaya.numerics.options import flag

TYPICAL_CALIBRATION = {"mass_bias": 1.0, "mass_scatter": 0.2}


class ClusterLikelihood:
    """Poisson counts, marginalised over sample variance and the emulator's error.

    Its methods treat it as a run of its own. `Analysis` joins it with data that share its model error.

    Parameters
    ----------
    data
        The counts.
    emulator, gravity
        By default, the shipped weights and GR.
    model_error
        Include the error of the emulated mass function and concentrations.
    reference
        Parameters at which that error, as a fraction of the counts, is computed. Those left out are
        the cosmology of the run's galaxy samples or else the fiducial one, and unbiased masses with a scatter
        of 0.2. The strength of gravity is not among them: the error follows it, and tends to GR's.
    """

    of_data = None  # The fractional errors of counts depend too little on the point to need a fit.

    def __init__(
        self,
        data: ClusterData,
        emulator: HaloEmulator | None = None,
        gravity: Gravity = "GR",
        *,
        model_error: bool = True,
        reference: Mapping[str, float] | None = None,
    ) -> None:
        self.data, self.emulator, self.gravity = data, emulator or HaloEmulator(), gravity
        self.redshifts, self.truth = table_redshifts(data), data.truth
        self.parameter_names, self.domain = list(MassCalibration.domain), MassCalibration.domain
        self.required_parameters = list(TYPICAL_CALIBRATION)
        for z in (self.redshifts[-1], self.redshifts[0]):
            self.emulator.check_covers(gravity, z)
        self.model_error = flag("model_error", model_error)
        self.stated = checked_reference(reference, self.emulator, self.parameter_names)
        self.unknowns: Domain = {}
        self.plausible: Domain = {}
        self.shared_names: Mapping[str, str] = {}
        self.typical: Parameters = vars(MassCalibration(**TYPICAL_CALIBRATION))
        typical = self.emulator.typical_parameters("GR")
        cosmology = Cosmology.from_parameters(
            {name: self.stated.get(name, typical[name]) for name in typical}
        )
        self.model = CountModel(data, self.emulator.matter.predict(cosmology, self.redshifts[0]))

    @cached_property
    def alone(self) -> ClusterComparison:
        """Under its model error, in a run with no other data."""
        return cast(ClusterComparison, ModelError([Member(self, "", self.parameter_names)]).comparisons[0])

    def halos(self, cosmology: Cosmology) -> list[HaloTables]:
        return [self.emulator.predict(cosmology, z) for z in self.redshifts]

    def predict(self, cosmology: Cosmology, calibration: MassCalibration) -> Array:
        """The expected counts.

        Parameters
        ----------
        cosmology
            It must be in the gravity of this likelihood.
        calibration
            The relation between the observed masses and the true ones.

        Returns
        -------
        ndarray
            Shape (cells,), in the order of `data.counts`.
        """
        return self.model.expected(self.model.tabulate(self.halos(cosmology)), calibration)[0]

    def log_likelihood(self, cosmology: Cosmology, calibration: MassCalibration) -> float:
        """ln L, up to a constant.

        Parameters
        ----------
        cosmology
            It must be in the gravity of this likelihood.
        calibration
            The relation between the observed masses and the true ones.
        """
        return self.alone.evaluate(self.halos(cosmology), vars(calibration)).log_likelihood

    def check_parameters(self, names: Collection[str]) -> None:
        """Any set of the calibration's parameters will do."""

    def signal(self, halos: Sequence[HaloTables], parameters: Parameters) -> Array:
        return np.log(self.model.expected(self.model.tabulate(halos), MassCalibration(**parameters))[0])

    def error_scale(self, signal: Array) -> Array:
        return np.ones(signal.size)

    def unknown_modes(
        self, halos: Sequence[HaloTables], parameters: Parameters, nearby: Iterable[Inputs] = ()
    ) -> dict[str, Array]:
        return {}

    def under(self, errors: Errors | None) -> ClusterComparison:
        return ClusterComparison(self.model, errors, self.emulator.domain)
