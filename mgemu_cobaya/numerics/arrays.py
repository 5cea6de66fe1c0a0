"""The array type used throughout, and the checks on arrays that users pass in."""

from dataclasses import fields
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]

_PLAIN = frozenset((float, int, str, dict, np.ndarray, np.float64))
_NO_UNIT = ("", "None", "redshift", "dimensionless", "NoUnit()")


def refuse_units_and_masks(name: str, values: object) -> None:
    """NumPy would drop either without a word. The libraries that add them are not imported to ask."""
    if type(values) in _PLAIN:
        return
    if isinstance(values, list | tuple):
        for value in values:
            refuse_units_and_masks(name, value)
    if not hasattr(values, "__array__"):
        return
    unit = str(getattr(values, "unit", getattr(values, "units", None)))
    if unit not in _NO_UNIT:
        raise ValueError(
            f"{name} carries the unit {unit}. Convert it, and pass plain numbers: lengths are comoving "
            "Mpc/h and masses Msun/h, unless the call's documentation says otherwise"
        )
    mask = getattr(values, "mask", None)
    if isinstance(mask, np.ndarray | np.bool_) and mask.any():
        raise ValueError(f"{name} has masked entries: leave them out before the call")


def floats(name: str, values: ArrayLike) -> Array:
    """What a user passed, as an array of floats."""
    refuse_units_and_masks(name, values)
    try:
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be numbers, not {values!r:.80}") from None


def one_float(name: str, value: ArrayLike) -> float:
    """What a user passed, as one float."""
    if type(value) is float:
        return value
    array = floats(name, value)
    if array.ndim or value is None:
        raise ValueError(f"{name} must be one number, not {value!r:.80}")
    return float(array)


def check_fields(record: Any) -> None:
    """For `__post_init__`: no field has a unit or a mask, and those declared as floats become floats."""
    for name, is_float, may_be_none in _declared(type(record)):  # type: ignore[arg-type]
        value = getattr(record, name)
        if type(value) is float or (value is None and may_be_none):
            continue
        if is_float:
            object.__setattr__(record, name, one_float(name, value))
        else:
            refuse_units_and_masks(name, value)


@cache
def _declared(cls: type) -> list[tuple[str, bool, bool]]:
    return [
        (field.name, field.type in (float, float | None), field.type is not float) for field in fields(cls)
    ]


def within(name: str, values: ArrayLike, lowest: float, highest: float) -> Array:
    """`values` as floats, or a ValueError that names the first one outside the range (NaN included)."""
    array = floats(name, values)
    slack = 1e-9  # Grids made by arange or geomspace overshoot their ends by rounding.
    inside = (array >= lowest - slack * abs(lowest)) & (array <= highest + slack * abs(highest))
    if not inside.all():
        raise ValueError(
            f"{name} = {array[~inside].flat[0]:g} is outside its range [{lowest:g}, {highest:g}]"
        )
    return array


def rms(values: ArrayLike) -> float:
    """The root of the mean square of all the values."""
    return float(np.sqrt(np.mean(np.square(values))))


def read_only(array: Array) -> Array:
    """Lock an array that is shared, so that one consumer cannot corrupt it for the next."""
    array.setflags(False)  # type: ignore[call-arg]  # `write`: by position is three times faster
    return array
