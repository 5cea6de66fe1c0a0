"""The statistics that can be measured of a galaxy sample. A new one needs its file, and a place here."""

import re
from collections.abc import Collection, Iterable

from mgemu_cobaya.probes.delta_sigma import DeltaSigma
from mgemu_cobaya.probes.multipoles import Hexadecapole, Monopole, Quadrupole, multipole_kind
from mgemu_cobaya.probes.number_density import NumberDensity
from mgemu_cobaya.probes.probe import Probe
from mgemu_cobaya.probes.wp import Wp
from mgemu_cobaya.probes.xi_gg import XiGG

PROBES: dict[str, type[Probe]] = {
    probe.name: probe for probe in (NumberDensity, XiGG, Wp, Monopole, Quadrupole, Hexadecapole, DeltaSigma)
}
MULTIPOLES = "multipoles"  # Wherever users name probes, this stands for `MULTIPOLE_KINDS`.
MULTIPOLE_KINDS = (Monopole.name, Quadrupole.name, Hexadecapole.name)


def probe_class(kind: str) -> type[Probe]:
    """The class of the probe that has this name."""
    refuse_other_orders([kind])
    if kind not in PROBES:
        raise ValueError(f"unknown probe {kind!r}: the probes are {', '.join(PROBES)}")
    return PROBES[kind]


def refuse_other_orders(names: Iterable[object]) -> None:
    """Raise a ValueError that says why, if a name is that of a multipole which the model lacks."""
    for name in names:
        if found := re.fullmatch(r"xi_(\d{1,9})", str(name)):
            multipole_kind(int(found[1]))


def expand_kinds(kinds: Iterable[str], present: Collection[str] = MULTIPOLE_KINDS) -> list[str]:
    """The names, with `MULTIPOLES` replaced by those multipoles that are `present`, if there are any."""
    refuse_other_orders(kinds := list(kinds))
    orders = [kind for kind in MULTIPOLE_KINDS if kind in present] or [MULTIPOLES]
    return [one for kind in kinds for one in (orders if kind == MULTIPOLES else [kind])]
