"""Checks of every plugin's spec, whatever its kind."""

from rlframe.errors import InputError
from rlframe.testing.verdict import Case, CheckFailed, changed, require
from rlframe.wiring.component import Component, build

NONSENSE = {
    "gamma": (9.9, -0.1),
    "lam": (95, -0.1),
    "tau": (-0.1,),
    "epsilon": (-0.1,),
    "lr": (-0.1,),
    "clip": (-0.2,),
    "tol": (-1,),
    "batch_size": (0,),
    "rollout_steps": (0,),
    "epochs": (0,),
    "train_every": (0,),
    "warmup_steps": (-1,),
    "capacity": (0,),
    "n_step": (0,),
}
"""For the names that mean the same in every plugin, values that cannot be meant."""


def documented(spec: Component, seed: int) -> None:
    bare = [name for name, field in type(spec).model_fields.items() if not field.description]
    require(type(spec).__doc__, "the spec has no docstring", "`rlframe describe` has nothing to show; add one")
    require(not bare, f"no description on {', '.join(bare)}", "declare fields as `name: type = option(default, text)`")


def refuses_nonsense(spec: Component, seed: int) -> None:
    for name in type(spec).model_fields:
        for value in NONSENSE.get(name, ()):
            try:
                changed(spec, {name: value})
            except InputError:
                continue
            raise CheckFailed(f"{name}={value} is accepted", "the field has no range; give option() ge=, gt= or le=")


def config_round_trip(spec: Component, seed: int) -> None:
    require(
        build(spec.kind, spec.to_config()) == spec,
        "the spec that its own config gives is another one",
        "a validator changes a value each time that it runs, so a saved run would not rerun",
    )


CASES = [Case(run.__name__, run) for run in (documented, refuses_nonsense, config_round_trip)]
