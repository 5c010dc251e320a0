"""A PyMC model as the sampler sees it: what to keep, where to start, and how much of it is the user's."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from pytensor.graph import ancestors

from bayes_ilite.compiled.ops import KernelOp
from bayes_ilite.errors import InputError, listing
from bayes_ilite.inference.chains import Target
from bayes_ilite.inference.compiling import compile_density
from bayes_ilite.model.build import Blueprint
from bayes_ilite.model.distributions import ChoicesRV, WhitenedNormalRV
from bayes_ilite.model.names import DERIVED, HIDDEN, KNOWN, own_names
from bayes_ilite.model.own_variables import prior_draws, starting_values
from bayes_ilite.model.paths import add_up
from bayes_ilite.results import record
from bayes_ilite.results.groups import PRIOR_DRAWS
from bayes_ilite.results.variables import dataset


@dataclass(frozen=True, eq=False)
class Sampled:
    model: Any
    blueprint: Blueprint

    @cached_property
    def kept(self) -> dict[str, Any]:
        """The Unknowns and the user's variables, under the names that a Fit gives them."""
        model, prefix = self.model, self.blueprint.prefix
        ours = {prefix + name: name for name in own_names(self.blueprint.problem)}
        names = [variable.name for variable in (*model.free_RVs, *model.deterministics)]
        # After pm.do, or as pm.Data, these are neither.
        names += [*ours, *(source.name for source in self.blueprint.sources.values())]
        found = {
            ours.get(name, name): model.named_vars.get(name)
            for name in names
            if ours.get(name) not in (HIDDEN, *DERIVED)
        }
        if taken := [name for name in ("final_gap", "true_gap") if name in found]:
            raise InputError(f"a Fit has its own {listing(taken)}; give your variable another name")
        return found

    @cached_property
    def own_variables(self) -> dict[str, Any]:
        ours = own_names(self.blueprint.problem)
        return {name: variable for name, variable in self.kept.items() if name not in ours}

    @cached_property
    def authorship(self) -> str:
        """A further term that involves the beliefs makes the likelihood the user's."""
        model, known = self.model, self.model.named_vars.get(self.blueprint.prefix + KNOWN)
        terms = [term for term in self._terms if term is not known]
        others = [term for term in terms if not (term.owner and isinstance(term.owner.op, ChoicesRV))]
        if len(others) == len(terms) or self._depends_on_beliefs(others):
            return record.OWN_LIKELIHOOD
        ours = {self.blueprint.prefix + name for name in own_names(self.blueprint.problem)}
        as_built = {
            variable.name for variable in (*model.free_RVs, *model.deterministics, *model.potentials)
        } >= ours & set(model.named_vars)
        extended = others or self.blueprint.sources or not as_built or not all(map(_is_ours, model.free_RVs))
        return record.OWN_PRIORS if extended else record.LEARNER

    @cached_property
    def leaves_out_world(self) -> bool:
        """With every reward known, the true means' standard normals keep their prior, and would only slow NUTS."""
        needed = ancestors([*self._terms, *self.kept.values()])
        return self.blueprint.problem.all_known and self._hidden not in needed

    def target(self) -> Target:
        model = self.model
        if discrete := [rv.name for rv in model.free_RVs if not rv.dtype.startswith("float")]:
            raise InputError(
                f"NUTS cannot sample the discrete {listing(discrete)}; sum it out, or use pm.sample and fit_from_idata"
            )
        theirs = [rv for rv in model.free_RVs if not _is_ours(rv)]
        starts = dict(zip(theirs, starting_values(model, theirs, True) if theirs else (), strict=True))
        # Whitened variables start at their Laplace mode.
        centres = [starts[rv] if rv in starts else np.zeros(rv.owner.inputs[1].data) for rv in model.free_RVs]
        if self.leaves_out_world:
            # One stays, since there may be nothing else to sample.
            centres[model.free_RVs.index(self._hidden)] = np.zeros(1)
        kept = [self._latent(), *self.kept.values()]
        density = compile_density(model, [centre.shape for centre in centres], kept)
        dtypes = [np.float32, *(variable.dtype for variable in kept[1:])]
        return Target(density, dtypes, np.concatenate([centre.ravel() for centre in centres], dtype=float))

    def labelled(self, draws: dict[str, np.ndarray], shape: tuple[int, int]) -> xr.Dataset:
        found = {}
        for name, values in draws.items():
            dims = self.model.named_vars_to_dims.get(self.kept[name].name) or ()
            padded = [*dims, *[None] * (values.ndim - 2 - len(dims))]
            found[name] = [dim or f"{name}_dim_{axis}" for axis, dim in enumerate(padded)], values
        return dataset(
            found,
            shape,
            {
                dim: labels and list(labels)
                for dim, labels in self.model.coords.items()
                if any(dim in dims for dims, _ in found.values())
            },
        )

    def prior(self, seed: int) -> xr.Dataset:
        """Of the user's variables, apart from those that follow from the beliefs or have an improper prior."""
        wanted = {
            name: variable for name, variable in self.own_variables.items() if not self._depends_on_beliefs([variable])
        }
        drawn = prior_draws(list(wanted.values()), PRIOR_DRAWS, seed)
        if not drawn:
            return xr.Dataset()
        return self.labelled({name: values[None] for name, values in zip(wanted, drawn, strict=True)}, (1, PRIOR_DRAWS))

    @property
    def _terms(self) -> list[Any]:
        return [*self.model.observed_RVs, *self.model.potentials]

    @property
    def _hidden(self) -> Any:
        return self.model.named_vars[self.blueprint.prefix + HIDDEN]

    @property
    def _mean(self) -> Any:
        return self.model.named_vars[self.blueprint.prefix + "belief_mean"]

    def _depends_on_beliefs(self, variables: list[Any]) -> bool:
        return not {self._hidden, self._mean}.isdisjoint(ancestors(variables))

    def _latent(self) -> Any:
        """What Hidden.stored gives."""
        if self.blueprint.problem.epochs.by_entry:
            return self._hidden
        for variable in ancestors([self._mean]):
            if variable.owner and variable.owner.op == KernelOp(add_up.forward, add_up.backward):
                return variable.owner.outputs[1]
        raise InputError("belief_mean no longer follows from the hidden rewards, so there are no beliefs to infer")


def _is_ours(rv: Any) -> bool:
    return isinstance(rv.owner.op, WhitenedNormalRV)
