"""Writes snapshots and catalogues as Gadget does, so that one reader serves our runs and others'."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from mgemu_cobaya.numerics.storage import PathLike
from mgemu_cobaya.simulation.gadget import FORMAT, KM, MASS_UNIT, MEGAPARSEC, OVERDENSITY_COLUMNS
from mgemu_cobaya.simulation.snapshot import Box, HaloCatalogue, Snapshot


@contextmanager
def _create(path: PathLike, box: Box, overwrite: bool) -> Iterator[h5py.File]:
    with FORMAT.create(path, overwrite) as file:
        file.attrs.update(phases=box.phases, suite=box.suite)
        file.create_group("Cosmology").attrs.update(box.cosmology.parameters if box.cosmology else {})
        header = file.create_group("Header").attrs
        header.update(BoxSize=float(box.size), Time=1 / (1 + box.z), Redshift=float(box.z))
        header.update(Omega0=box.omegam, OmegaLambda=1 - box.omegam, HubbleParam=box.h)
        header.update(UnitLength_in_cm=MEGAPARSEC, UnitMass_in_g=MASS_UNIT, UnitVelocity_in_cm_per_s=KM)
        if box.softening is not None:
            header.update(SofteningClassOfPartType1=0, SofteningComovingClass0=box.softening)
        yield file


def _as_type_1(values: Any) -> NDArray:
    return np.stack([np.zeros_like(values), values], axis=-1)


def write_snapshot(snapshot: Snapshot, path: PathLike, overwrite: bool = False) -> None:
    """One Gadget file, in Mpc/h. Particles without IDs are numbered from 1.

    Parameters
    ----------
    snapshot
        The particles.
    path
        The HDF5 file to write.
    overwrite
        Replace it if it exists.
    """
    count = _as_type_1(np.uint64(len(snapshot)))
    with _create(path, snapshot.box, overwrite) as file:
        file["Header"].attrs.update(NumFilesPerSnapshot=1, NumPart_ThisFile=count, NumPart_Total=count)
        file["Header"].attrs["MassTable"] = _as_type_1(snapshot.particle_mass / 1e10)
        file["PartType1/Coordinates"] = snapshot.positions
        file["PartType1/ParticleIDs"] = (
            np.arange(1, len(snapshot) + 1) if snapshot.ids is None else snapshot.ids
        )
        if snapshot.velocities is not None:
            file["PartType1/Velocities"] = snapshot.velocities * math.sqrt(1 + snapshot.box.z)


def write_catalogue(haloes: HaloCatalogue, path: PathLike, overwrite: bool = False) -> None:
    """One Subfind file, in which the bound members of each halo form one subhalo.

    Parameters
    ----------
    haloes
        Groups. Their `overdensity` haloes go in a table of that name, which Subfind does not have.
    path
        The HDF5 file to write.
    overwrite
        Replace it if it exists.
    """
    if haloes.definition != "groups":
        raise ValueError("a Subfind file holds groups: give overdensity haloes as their field `overdensity`")
    none = np.zeros(len(haloes), np.int64)
    with _create(path, haloes.box, overwrite) as file:
        file["Header"].attrs.update(NumFiles=1, Ngroups_Total=len(haloes), Nsubhalos_Total=len(haloes))
        file["Header"].attrs.update(Ngroups_ThisFile=len(haloes), Nsubhalos_ThisFile=len(haloes))
        group = file.create_group("Group")
        group.update(
            Group_M_Crit200=haloes.masses / 1e10, Group_R_Crit200=haloes.radii, GroupPos=haloes.positions
        )
        group.update(GroupNsubs=none + 1, GroupFirstSub=np.arange(len(haloes)))
        if haloes.velocities is not None:
            file["Subhalo/SubhaloVel"] = haloes.velocities
        if haloes.dispersions is not None:
            file["Subhalo/SubhaloVelDisp"] = haloes.dispersions
        for name in OVERDENSITY_COLUMNS:
            if (column := getattr(haloes.overdensity, name, None)) is not None:
                file[f"Overdensity/{name}"] = column
        for name, lengths in (
            ("Group/GroupLen", haloes.lengths),
            ("Subhalo/SubhaloLen", haloes.bound_lengths),
        ):
            file[name] = none if lengths is None else lengths
            file[f"{name}Type"] = _as_type_1(file[name][()])
