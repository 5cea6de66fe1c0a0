"""The folder of one run: which of its outputs are finished, and whether they are those that were asked for.

Each file is written whole or not at all. An output's catalogue comes first, so it is finished once its
snapshot, or its tables, are there too.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from mgemu_cobaya.numerics.options import naming
from mgemu_cobaya.numerics.storage import refuse_to_overwrite, whole_file
from mgemu_cobaya.simulation.design import Plan
from mgemu_cobaya.simulation.runs import output_files, tables_file

_SETTINGS_FILE = "settings.json"
_GRAVITY = ("log10_fR0", "log10_H0rc")
_METHOD = ("mesh", "steps", "pair_force", "linking_length")


def _saved_settings(folder: Path) -> dict | None:
    if not (path := folder / _SETTINGS_FILE).exists():
        return None
    with naming(path):
        return json.loads(path.read_bytes())


def refuse_unlike_twins(folders: Iterable[Path]) -> None:
    """Training takes the ratio of runs with one start for gravity's effect, so all else must be the same."""
    firsts: dict[str, tuple[Path, dict]] = {}
    for folder in folders:
        if settings := _saved_settings(folder):
            start = {key: value for key, value in settings.items() if key not in _GRAVITY + _METHOD}
            first, theirs = firsts.setdefault(json.dumps(start, sort_keys=True), (folder, settings))
            if name := next((key for key in _METHOD if theirs.get(key) != settings.get(key)), None):
                raise ValueError(
                    f"{first} has {name} = {theirs.get(name)} and {folder} has {settings.get(name)}. They "
                    "share their initial conditions, so training would take the difference for an effect of "
                    "gravity: run one of them again, or leave it out"
                )


@dataclass(frozen=True)
class RunFolder:
    """With `measured`, the run keeps each output's tables in place of its particles."""

    path: Path
    plan: Plan
    measured: bool
    overwrite: bool

    @property
    def _settings(self) -> dict:
        return {"format_version": 1, **self.plan.settings}

    def _files(self, z: float) -> tuple[Path, ...]:
        return *output_files(self.path, z), tables_file(self.path, z)

    def check(self) -> None:
        """Refuse to overwrite the outputs of other settings, or to leave them beside ours."""
        present = {path for kind in ("snapshot", "groups", "tables") for path in self.path.glob(f"{kind}_z*")}
        if not present:
            return
        if (found := _saved_settings(self.path)) is not None:
            if found == self._settings:
                if not self.overwrite and any(tables_file(self.path, z).exists() for z in self.unfinished()):
                    raise FileExistsError(
                        f"{self.path} was run with --measure: give that again, or for its particles choose "
                        "another folder or ask to overwrite it (--force)"
                    )
                return
            if not self.overwrite:
                name = next(
                    key for key in self._settings | found if found.get(key) != self._settings.get(key)
                )
                raise FileExistsError(
                    f"{self.path} holds a run with {name} = {found.get(name)}, not "
                    f"{self._settings.get(name)}: choose another folder, or ask to overwrite it (--force)"
                )
        refuse_to_overwrite(min(present), self.overwrite)
        if others := present - {path for z in self.plan.redshifts for path in self._files(z)}:
            raise FileExistsError(f"{min(others)} is of another run, and would stay: move it")

    def _has_particles(self, z: float) -> bool:
        return all(map(Path.exists, output_files(self.path, z)))

    def unfinished(self) -> list[float]:
        """The redshifts still to be written, the earliest first."""
        return [
            z
            for z in self.plan.redshifts
            if self.overwrite
            or not (self._has_particles(z) or (self.measured and tables_file(self.path, z).exists()))
        ]

    def restart(self) -> Path | None:
        """The last snapshot before the first unfinished output."""
        first = self.unfinished()[0]
        earlier = [z for z in self.plan.redshifts if z > first and self._has_particles(z)]
        return output_files(self.path, earlier[-1])[0] if earlier else None

    def begin(self) -> None:
        """What is to be replaced goes first: a killed run must not leave old outputs under new settings."""
        for path in self.path.glob(".partial-*"):
            path.unlink()
        if self.overwrite:
            for z in self.plan.redshifts:
                for path in self._files(z):
                    path.unlink(missing_ok=True)
        with whole_file(self.path / _SETTINGS_FILE, overwrite=True) as path:
            path.write_text(json.dumps(self._settings, indent=1) + "\n")
