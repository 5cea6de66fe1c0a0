"""A sample's part of a covariance that spans several samples."""

import hashlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mgemu_cobaya.numerics.arrays import Array


class SharedCovariance(NamedTuple):
    """Samples of one run that have parts of the same matrix are correlated by it.

    Attributes
    ----------
    checksum
        Of the whole matrix, by which samples recognise it.
    places
        Shape (values,): where each of the sample's values lies in the matrix, or -1 if it is not there.
    factors
        Shape (values,): from the matrix's unit for each value to the model's.
    rows
        Shape (values, size of the matrix): the matrix's rows at `places`.
    """

    checksum: str
    places: NDArray[np.intp]
    factors: Array
    rows: Array

    @classmethod
    def of(cls, matrix: Array, places: NDArray[np.intp], factors: Array) -> "SharedCovariance":
        """The part of `matrix` at `places`."""
        # Adding zero turns -0 into 0, which has other bytes.
        checksum = hashlib.sha256(np.ascontiguousarray(matrix + 0.0).data).hexdigest()
        return cls(checksum, places, factors, matrix[places])

    def subset(self, kept: list[int]) -> "SharedCovariance":
        """With these of the sample's values alone."""
        return SharedCovariance(self.checksum, self.places[kept], self.factors[kept], self.rows[kept])

    def overlaps(self, other: "SharedCovariance") -> bool:
        return bool(np.isin(self.places[self.places >= 0], other.places).any())

    def block(self, other: "SharedCovariance") -> Array:
        """Shape (values, the other's values): their covariance, in the model's units."""
        block = self.rows[:, other.places] * np.outer(self.factors, other.factors)
        return np.where(np.outer(self.places >= 0, other.places >= 0), block, 0.0)
