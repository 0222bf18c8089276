from pathlib import Path

import numpy as np
import pytest

from rlframe import InputError
from rlframe.study.grid import expand, read_axes
from rlframe.study.names import label
from rlframe.wiring.arguments import untagged
from runs import cli


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("k=td, gae", ["td", "gae"]),
        ("k=1e-3,null,true", [1e-3, None, True]),
        ("k=[64,64]", [[64, 64]]),
        ("k=[64],[64,64],[]", [[64], [64, 64], []]),
        ("k=td,{name: gae, lam: 0.5}", ["td", {"name": "gae", "lam": 0.5}]),
        ("""k='a,b',"c]",{d: 'e,}'}""", ["a,b", "c]", {"d": "e,}"}]),
        ("k=it's,Bob's", ["it's", "Bob's"]),
        ("out=a,b", ["a,b"]),
    ],
)
def test_only_outer_commas_part_values(text, values):
    assert read_axes([text])[0][1] == values


def test_a_mapping_takes_any_sequence_and_a_lone_value():
    axes = read_axes({"a": np.array([0.5, 1]), "b": range(2), "c": "text", "d": {"name": "td"}, "e": [[64, 64]]})
    assert dict(axes) == {"a": [0.5, 1], "b": [0, 1], "c": ["text"], "d": [{"name": "td"}], "e": [[64, 64]]}


def test_a_grid_is_every_combination_with_later_keys_on_top():
    grid = ["env=FrozenLake-v1,Taxi-v4", "agent=ppo,q_learning", "agent.gamma=0.5", "seed=7"]
    points = expand(None, read_axes(grid), 2, {})
    seen = [(one.env.id, one.stored()["agent"]["name"], one.seed) for point in points for one in point.configs]
    assert seen == [(e, a, s) for e in ("FrozenLake-v1", "Taxi-v4") for a in ("ppo", "q_learning") for s in (7, 8)]
    assert {(one.agent.gamma, one.threads) for point in points for one in point.configs} == {(0.5, 1)}
    assert points[1].overrides == {"env": "FrozenLake-v1", "agent": "q_learning"}


def test_a_reference_to_the_seed_follows_each_run():
    (point,) = expand("ppo-cartpole", read_axes(["env.kwargs.map=${seed}"]), [3, 5], {})
    assert [one.env.kwargs["map"] for one in point.configs] == [3, 5]


def test_a_mistake_is_listed_once_with_its_variants():
    with pytest.raises(InputError) as raised:
        expand("ppo-cartpole", read_axes(["agent.gamma=0.9,9.9", "agent.epochs=1,2", "stepz=5"]), 1, {})
    problems = dict(raised.value.problems)
    assert problems["agent.gamma"].endswith("(in the variant agent.gamma=9.9 agent.epochs=1, and 1 more)")
    assert problems["stepz"].endswith("did you mean 'steps'?")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["agent.estimator=td,gea"], "did you mean 'gae'"),
        (["agent.estimator=gae,GAE"], "gives the same config as agent.estimator=gae"),
        (["agent.estimator=td,"], "empty value"),
        (["agent.epochs=1,2", "agent.epochs=3"], "given twice"),
        (["eval.episodes=0"], "last evaluation"),
        (["--seeds", 0], "seeds: should be greater"),
        (["--seeds", 10**12], "one may have 10,000"),
        ([f"k{key}=1,2,3,4" for key in range(30)], "one may have 10,000"),
        (["seed=1,2", "--seeds", 2], "lists the seeds"),
        (["seed=1,1"], "a seed twice"),
        (["--workers", 0], "launcher.workers"),
        (["--launcher", "dusk"], "did you mean 'dask'"),
        (["launcher=local,dask"], "takes one value"),
        (["launcher=dask", "launcher.address=tcp://127.0.0.1:1", "--workers", 2], "has its own"),
        (["--threshold", "nan"], "threshold"),
    ],
)
def test_a_bad_sweep_is_refused_and_leaves_nothing(arguments, message):
    result = cli("sweep", "ppo-cartpole", *arguments)
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    "grid",
    [
        {"env.kwargs.goal": [(0, 0), (3, 3)]},
        {"env.kwargs": [{"goal": (0, 0)}, {"goal": (3, 3)}]},
        {"env": [{"kwargs": {"goal": (0, 0)}}, {"kwargs": {"goal": (3, 3)}}]},
    ],
)
def test_an_env_gets_swept_arguments_as_they_were_given(grid):
    points = expand("ppo-cartpole", read_axes(grid), 1, {})
    assert [untagged(point.configs[0].env.kwargs) for point in points] == [{"goal": (0, 0)}, {"goal": (3, 3)}]
    assert "goal=(3,3)" in label(points[1].overrides)


def test_a_mistyped_tag_is_named_with_its_variant():
    with pytest.raises(InputError, match=r"cannot be read.*in the variant env.kwargs.x=\(\$tuple=3\)"):
        expand("ppo-cartpole", read_axes({"env.kwargs.x": [{"$tuple": 3}, 2]}), 1, {})
