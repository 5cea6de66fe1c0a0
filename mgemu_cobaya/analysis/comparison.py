"""A galaxy sample under its part of a run's model error."""

from collections.abc import Sequence
from dataclasses import replace

from mgemu_cobaya.cosmology import Cosmology, Domain
from mgemu_cobaya.halos.tables import HaloTables
from mgemu_cobaya.inference.along_gravity import AlongGravity
from mgemu_cobaya.inference.correlation import Part
from mgemu_cobaya.inference.coupling import Linearised
from mgemu_cobaya.inference.gaussian import Gaussian
from mgemu_cobaya.inference.likelihood import Errors, Parameters, Result
from mgemu_cobaya.inference.sample_model import SampleModel
from mgemu_cobaya.inference.summary import Summariser, Summary
from mgemu_cobaya.numerics.arrays import Array

_CACHED_BYTES = 2**25


class SampleComparison:
    """Compares a sample's predictions with its data.

    Parameters
    ----------
    of_data
        The data and their own covariance.
    domain
        The emulator's.

    Attributes
    ----------
    is_coupled
        Whether another likelihood of the run shares its errors, or is correlated with its data.
    """

    def __init__(self, model: SampleModel, of_data: Gaussian, errors: Errors | None, domain: Domain) -> None:
        self._model, self._own, self._errors = model, of_data, errors
        self.is_coupled = errors is not None and errors.is_coupled
        self._place = errors.place if errors else None
        if errors is not None:
            self._own = of_data.with_errors(errors.private)
            self._penalty_in_gr = self._own.with_errors(errors.shared({})).penalty
            size = max(2, _CACHED_BYTES // of_data.whitening.nbytes)
            self._alone = AlongGravity(self._compute_alone, Gaussian.towards, domain, size)
            self._summarise = Summariser(self._own, errors.shared, domain)

    def gaussian(self, cosmology: Cosmology) -> Gaussian:
        """The sample alone, with all its errors at this strength of gravity."""
        return self._own if self._errors is None else self._alone(cosmology)

    def summary(self, cosmology: Cosmology, prediction: Array) -> Summary | Part:
        """For `ModelError.coupling`."""
        if self._place:
            return Part(self._place, cosmology, prediction)
        return self._summarise(cosmology, prediction)

    def compare(self, cosmology: Cosmology, prediction: Array) -> Result:
        summary = self.summary(cosmology, prediction) if self.is_coupled else None
        return Result(prediction, self.gaussian(cosmology).log_likelihood(prediction), summary)

    def evaluate(self, halos: Sequence[HaloTables], parameters: Parameters) -> Result:
        return self.compare(halos[0].cosmology, self._model.predict(halos[0], parameters))

    def linearised(self, halos: Sequence[HaloTables], parameters: Parameters) -> Linearised:
        if self.is_coupled:
            return Linearised(self._own, self._summarise.shared(halos[0].cosmology).modes, self._place)
        return Linearised(self.gaussian(halos[0].cosmology))

    def _compute_alone(self, strength: Parameters) -> Gaussian:
        """The penalty is zero in GR, so that evidences in different gravities can be compared."""
        assert self._errors is not None
        gaussian = self._own.with_errors(self._errors.shared(strength))
        return replace(gaussian, penalty=gaussian.penalty - self._penalty_in_gr)
