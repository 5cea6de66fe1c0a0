"""Data as a function of the amplitudes x of the model's errors, which the likelihoods of a run share."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from mgemu_cobaya.cosmology import Cosmology, Domain
from mgemu_cobaya.inference.along_gravity import AlongGravity
from mgemu_cobaya.inference.gaussian import Gaussian
from mgemu_cobaya.numerics.arrays import Array

Modes = Callable[[Mapping[str, float]], Array]  # of shape (modes, values), for `{}` or `{name: strength}`


class Summary(NamedTuple):
    """One likelihood at one point, as a function of the amplitudes: ln L = constant + b x - x F x / 2.

    Attributes
    ----------
    vector, information
        b and F.
    heavy_tails
        The distribution that takes chi^2 to ln L, if that is not a normal one.
    """

    constant: float
    vector: Array
    information: Array
    heavy_tails: Gaussian | None = None


class Shared(NamedTuple):
    """The shared modes, of shape (modes, values) and whitened, and their products with each other."""

    modes: Array
    information: Array

    def towards(self, other: "Shared", share: float) -> "Shared":
        modes = self.modes + share * (other.modes - self.modes)
        return Shared(modes, modes.dot(modes.T))


class Summariser:
    """Makes the `Summary` of data that are Gaussian.

    Parameters
    ----------
    own
        The data, with the errors that they share with no others.
    """

    def __init__(self, own: Gaussian, modes: Modes, domain: Domain) -> None:
        self._own, self._modes = own, modes
        self.shared = AlongGravity(self._compute_shared, Shared.towards, domain)

    def __call__(self, cosmology: Cosmology, prediction: Array) -> Summary:
        own, (modes, information) = self._own, self.shared(cosmology)
        residual = own.whitening.dot(own.data - prediction)
        heavy_tails = None if own.tails is None else own
        return Summary(-0.5 * float(residual.dot(residual)), modes.dot(residual), information, heavy_tails)

    def _compute_shared(self, strength: Mapping[str, float]) -> Shared:
        modes = self._modes(strength) @ self._own.whitening.T
        return Shared(modes, modes @ modes.T)
