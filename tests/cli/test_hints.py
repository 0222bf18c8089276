from importlib.metadata import version
from pathlib import Path

import pytest
from typer.testing import CliRunner

from rlframe.cli import app
from runs import cli


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("train ppo", "write agent=ppo, or choose from ppo-acrobot, ppo-cartpole"),
        ("train CartPole-v1", "write env=CartPole-v1"),
        ("solve rlframe/Forest-v0", "write env=rlframe/Forest-v0"),
        ("train runs/first", "its config is runs/first/config.yaml"),
        ("train ppo-cartpole lr=1e-3", "did you mean 'agent.lr'?"),
        ("train ppo-cartpole num_envs=4", "did you mean 'env.num_envs'?"),
        ("train agent=nobody env=CartPole-v1 episodes=3", "did you mean 'eval.episodes'?"),
        ("solve env=Taxi-v4 tol=1e-8", "did you mean 'solver.tol'?"),
        ("sweep ppo-cartpole seeds=3", "--seeds N"),
        ("train ppo-cartpole --steps 100", "write steps=100"),
        ("train ppo-cartpole --seed=1 --json", "write seed=1"),
        ("train --num-envs --json", "write num_envs=VALUE"),
        ("train --config my.yaml", " train my.yaml"),
        ("resume runs/first --steps 100", "write steps=100"),
        ("solve --env Taxi-v4", "write env=Taxi-v4"),
        ("sweep ppo-cartpole --seed 3", "Possible options: --seeds"),
        ("check gae", "the kind comes first: estimator gae"),
        ("check mine.py", "write --plugin mine.py"),
    ],
)
def test_a_right_word_in_the_wrong_place_is_shown_its_place(command, advice):
    Path("runs/first").mkdir(parents=True)
    Path("runs/first/config.yaml").touch()
    result = cli(*command.split())
    assert result.exit_code == 2
    assert advice in result.stderr


@pytest.mark.parametrize(
    "command", ["train {}.yaml", "solve mdp={}.npz", "plot {}", "report {}", "list --plugin {}.py"]
)
def test_a_tilde_without_its_slash_is_a_missing_file(command):
    result = cli(*command.format("~runs/first").split())
    assert (result.exit_code, "~runs/first" in result.stderr) == (2, True)


def test_the_version():
    assert cli("--version").stdout == f"rlframe {version('rlframe')}\n"


def test_output_survives_a_stream_that_lacks_greek_letters():
    result = CliRunner(charset="cp1252").invoke(app, ["describe", "estimator", "gae"], catch_exceptions=False)
    assert "the ?-return" in result.stdout
