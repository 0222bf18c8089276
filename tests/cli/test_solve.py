import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from models import textbook
from rlframe.cli import app


def solve(line):
    return CliRunner().invoke(app, ["solve", *line.split()])


def test_taxi_is_solved_without_torch():
    code = "import sys; from rlframe.cli import app; app(standalone_mode=False); assert 'torch' not in sys.modules"
    line = [sys.executable, "-c", code, "solve", "env=Taxi-v4", "solver=value_iteration", "gamma=0.99"]
    assert "start value 6.327464" in subprocess.run(line, capture_output=True, text=True, check=True).stdout


def test_a_grid_is_shown_with_arrows():
    assert "↑  C  C  C  C  C  C  C  C  C  C  G" in solve("env=CliffWalking-v1").stdout
    assert "21.98  24.42  21.98  19.42  17.48" in solve("env=rlframe/Gridworld-v0 gamma=0.9").stdout


def test_a_pomdp_is_solved_over_beliefs():
    result = json.loads(solve("env=rlframe/Tiger-v0 gamma=0.95 --json").stdout)
    assert result["start_value"] == pytest.approx(19.371368, abs=2e-6)


def test_a_file_is_solved_and_the_solution_saved():
    textbook("Forest").save("forest.npz")
    result = json.loads(solve("mdp=forest.npz gamma=0.9 solver.tol=1e-9 --out v.npz --plot v.png --json").stdout)
    assert result["start_value"] == pytest.approx(26.244)
    assert result["converged"]
    assert result["error_bound"] <= 1e-9
    assert np.load("v.npz")["v"] == pytest.approx([26.244, 29.484, 33.484])
    assert Path("v.png").read_bytes().startswith(b"\x89PNG")


def test_a_grid_is_plotted_with_its_arrows():
    assert solve("env=FrozenLake-v1 plot=lake.svg").exit_code == 0
    assert "←" in Path("lake.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "line", ["env=FrozenLake-v1 solver=value_iteration solver.max_iterations=3", "env=rlframe/Gridworld-v0 gamma=1"]
)
def test_no_convergence_exits_with_1(line):
    text, as_json = solve(line), solve(f"{line} --json")
    assert text.exit_code == as_json.exit_code == 1
    assert "NOT converged" in text.stdout
    assert json.loads(as_json.stdout)["converged"] is False


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "give either env"),
        ("env=Taxi-v4 mdp=m.npz", "give either env"),
        ("env=CartPole-v1", "env: CartPole-v1 has no model"),
        ("env=Taxi-v4 gamma=9.9", "gamma"),
        ("env=Taxi-v4 solver=valu_iteration", "did you mean 'value_iteration'"),
        ("env=rlframe/Gambler-v0 env.kwargs.goal=1", "goal"),
        ("mdp=missing.npz", "there is no file"),
        ("mdp=m.npz --out m.npz", "would overwrite"),
        ("env=Taxi-v4 --plot nowhere/v.png", "there is no folder"),
        ("env=Taxi-v4 --plot v.txt", "ends in .png"),
    ],
)
def test_bad_input_exits_with_2(line, message):
    result = solve(line)
    assert result.exit_code == 2
    assert message in result.stderr
