"""What the CosmoSIS modules of galaxy samples and of cluster counts share."""

from itertools import chain, compress
from typing import Any

from cosmosis.datablock import DataBlock

from mgemu_cobaya.connectors.cosmosis.halos import Halos
from mgemu_cobaya.connectors.cosmosis.module import Module, own_keys, read_values
from mgemu_cobaya.halos.tables import HaloTables
from mgemu_cobaya.inference.likelihood import Comparison, Likelihood, Member, Result
from mgemu_cobaya.inference.model_error import ModelError

Inputs = tuple[tuple[HaloTables, ...], dict[str, float]]


class LikelihoodModule(Module):
    """A module around a `Likelihood`, whose parameters are in the section of the module's name.

    Those of a pipeline share one model error. Each reports the ln L of its data alone, and the last of them
    adds the term that couples them.

    Attributes
    ----------
    coupled
        In that last module, all of them; in the others, none.
    """

    comparison: Comparison
    _run: ModelError

    def build(self, options: dict[str, Any]) -> Likelihood:
        raise NotImplementedError

    def configure(self, options: dict[str, Any]) -> None:
        self.halos = Halos.before(self)
        self.likelihood = self.build(options)
        # The parameters that it shares with other modules are in the section of their sources' name.
        shared, domain = self.likelihood.shared_names, self.likelihood.domain
        self._sections = {self.name: [name for name in self.likelihood.parameter_names if name not in shared]}
        for name, key in shared.items():
            self._sections.setdefault(key.removesuffix(f"_{name}"), []).append(name)
        for section in self._sections:
            self.check_priors(section, domain)
        self.halos.redshifts.update(self.likelihood.redshifts)
        self.keys: dict[str, dict[str, str]] = {}  # for each section
        self.coupled: list[LikelihoodModule] = []
        self._has_run = False
        self._latest: tuple[Inputs, Result] | None = None

    def start(self, block: DataBlock) -> None:
        """From the first block, and not from the values file: earlier modules may add parameters."""
        if self._has_run:
            return
        if not self.keys:
            self._join(block)
        if self._find_keys(block) != self.keys:
            raise ValueError(
                "a module that adds parameters to this one must come before all mgemu likelihoods"
            )
        self._has_run = True

    def inputs(self, block: DataBlock) -> Inputs:
        halos = tuple(self.halos.tables(block, z) for z in self.likelihood.redshifts)
        values: dict[str, float] = {}
        for section, keys in self.keys.items():
            values |= read_values(block, section, keys)
        return halos, values

    def result(self, block: DataBlock) -> Result:
        """Nearly always the latest, but CosmoSIS may skip this module and restore an older block."""
        inputs = self.inputs(block)
        if self._latest is None or self._latest[0] != inputs:
            self._latest = inputs, self.comparison.evaluate(*inputs)
        return self._latest[1]

    def report(self, block: DataBlock, inputs: Inputs, result: Result) -> None:
        self._latest, log_likelihood = (inputs, result), result.log_likelihood
        if self.coupled:
            log_likelihood += self._run.coupling([module.result(block) for module in self.coupled])
        block.put_double("likelihoods", f"{self.name}_like", log_likelihood)
        block.put_double("data_vector", f"{self.name}_chi2", -2 * log_likelihood)
        block.put_int("data_vector", f"{self.name}_n", result.prediction.size)

    def _find_keys(self, block: DataBlock) -> dict[str, dict[str, str]]:
        required = self.likelihood.required_parameters
        keys = {
            section: own_keys(block, section, names, required if section == self.name else ())
            for section, names in self._sections.items()
        }
        self.likelihood.check_parameters([*chain(*keys.values())])
        return keys

    def _join(self, block: DataBlock) -> None:
        """A module that `[pipeline] likelihoods` leaves out is not part of the run, and stands alone."""
        used = self.pipeline.options.get("pipeline", "likelihoods", fallback=None)
        modules = [
            module.data
            for module in self.pipeline.modules
            if isinstance(module.data, LikelihoodModule)
            and (used is None or module.name.lower() in used.lower().split())
        ]
        if self not in modules:
            modules = [self]
        for module in modules:
            module.keys = module._find_keys(block)
        run = ModelError(
            [
                Member(module.likelihood, f"{module.name}_", [*chain(*module.keys.values())])
                for module in modules
            ]
        )
        for module, comparison in zip(modules, run.comparisons, strict=True):
            module.comparison = comparison
        if run.is_coupled:
            sharing = list(compress(modules, run.coupled))
            sharing[-1].coupled, sharing[-1]._run = sharing, run
        for line in run.describe():
            print(f"[{self.name}] {line}")
