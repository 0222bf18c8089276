import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from runs import cli

LAKE = ["env=FrozenLake-v1", "agent=q_learning", "steps=500"]


def test_train_evaluate_and_resume_print_one_object_each():
    trained = cli("train", *LAKE, "--json")
    run = json.loads(trained.stdout)
    assert (run["steps"], run["seconds"] > 0, Path(run["run"]).parent.name) == (500, True, "runs")
    assert "500/500" in trained.stderr
    assert "\x1b" not in trained.stderr
    evaluation = json.loads(cli("evaluate", run["run"], "--episodes", 4, "--json").stdout)
    assert evaluation["mean_return"] == sum(evaluation["returns"]) / 4
    assert json.loads(cli("resume", run["run"], "steps=1e3", "--json").stdout)["steps"] == 1000


def test_a_plugin_file_brings_its_env_and_must_be_given_again():
    Path("lake.py").write_text(
        "import gymnasium\nprint('noise')\ngymnasium.register('Lake-v0', 'gymnasium.envs.toy_text:FrozenLakeEnv')"
    )

    def command(*arguments):
        return subprocess.run([Path(sys.executable).with_name("rlframe"), *arguments], capture_output=True, text=True)

    trained = command("train", *LAKE, "env=lake:Lake-v0", "eval.max_steps=9", "--plugin", "lake.py", "--json")
    run = json.loads(trained.stdout)["run"]
    assert "pass its file as --plugin" in command("evaluate", run).stderr
    assert command("evaluate", run, "--plugin", "lake.py").returncode == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train"], "env: is required"),
        (["train", "ppo-cartpol"], "did you mean 'ppo-cartpole'?"),
        (["train", "missing.yaml"], "there is no config file missing.yaml"),
        (["train", *LAKE, "seed"], "seed: an override needs `=`"),
        (["train", "env=CartPole-v1", "agent=q_learning"], "agent: q_learning needs finite observations"),
        (["train", "env=CartPole-v1", "agent=planner"], "agent: planner needs"),
        (["train", "env=Blackjack-v1", "agent=planner"], "agent: needs the env's model"),
        (["train", "env=Pendulum-v1", "agent=sac", "env.wrappers=[ClipAction]"], "the env's are unbounded"),
        (["train", *LAKE, "env.kwargs.slipery=true"], "unexpected keyword argument 'slipery'"),
        (["train", *LAKE, "env.vector=native"], "env.vector: FrozenLake-v1 has no native vector env"),
        (["train", "ppo-cartpole", "device=cuda:9"], "device: there is no cuda:9"),
        (["train", *LAKE, "out=/dev/null/run"], "out: cannot use the folder"),
        (["train", *LAKE, "--plugin", "missing.py"], "there is no file missing.py"),
        (["resume", "nowhere"], "holds no run"),
        (["evaluate", "nowhere"], "there is no policy"),
    ],
)
def test_bad_input_exits_2_and_leaves_nothing(arguments, message):
    result = cli(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert "Traceback" not in result.stderr
    assert not list(Path().iterdir())


def test_a_missing_extra_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "Box2D", None)
    result = cli("train", "env=LunarLander-v3", "agent=ppo")
    assert result.exit_code == 2
    assert "pip install -e '.[box2d]'" in result.stderr


def test_a_folder_that_holds_a_run_is_not_touched():
    cli("train", *LAKE, "out=first")
    before = Path("first/policy.safetensors").read_bytes()
    result = cli("train", *LAKE, "out=first", "seed=1")
    assert result.exit_code == 2
    assert "out: " in result.stderr
    assert "already holds a run" in result.stderr
    assert Path("first/policy.safetensors").read_bytes() == before


def test_a_failed_run_exits_1_with_the_envs_traceback():
    result = cli("train", *LAKE, "env={id: 'toy_envs:Walk-v0', kwargs: {fault: raise, at: 9}}")
    assert result.exit_code == 1
    assert "toy_envs.py" in result.stderr


def test_a_terminal_gets_a_bar():
    reader, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    subprocess.run([sys.executable, "-m", "rlframe", "train", *LAKE], stderr=terminal, env=environment, check=True)
    shown = os.read(reader, 100_000).decode()
    assert all(word in shown for word in ("━", "500/500", "return", "steps/s", "left"))


def test_a_reader_that_has_left_causes_no_traceback():
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe:
        command = [sys.executable, "-m", "rlframe", "list"]
        assert subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, text=True).stderr == ""
