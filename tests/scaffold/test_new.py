import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from runs import cli, python
from sandbox import cli_json

KINDS = ("agent", "estimator", "buffer", "solver")

USE_THEM = """
import json, sys
import pytest
from typer.testing import CliRunner
from rlframe.cli import app

def run(*arguments):
    result = CliRunner().invoke(app, arguments)
    assert result.exit_code == 0, result.output
    return result.stdout

kinds = sys.argv[1:]
seen = {"list": run("list"), "solve": run("solve", "env=FrozenLake-v1", "solver=my_solver", "gamma=0.99", "--json")}
seen |= {kind: run("describe", kind, f"my_{kind}") for kind in kinds}
assert "torch" not in sys.modules
json.dump(seen, open("seen.json", "w"))
sys.exit(pytest.main(["-q", "--import-mode=importlib", "--rootdir=.", *(f"my_{kind}/tests" for kind in kinds)]))
"""


def test_each_kind_installs_passes_its_own_tests_and_trains():
    folders = [cli_json("new", kind, f"My-{kind}")["path"] for kind in KINDS]
    built = python("-m", "pip", "install", "--no-deps", "--no-index", "--no-build-isolation", "-t", "site", *folders)
    assert built.returncode == 0, built.stderr

    environment = os.environ | {"PYTHONPATH": str(Path("site").absolute())}
    used = subprocess.run([sys.executable, "-c", USE_THEM, *KINDS], env=environment, capture_output=True, text=True)
    assert used.returncode == 0, used.stdout + used.stderr
    seen = json.loads(Path("seen.json").read_text())
    for kind in KINDS:
        assert f"my_{kind} (rlframe-my-{kind})" in seen["list"]
        assert f"from rlframe-my-{kind} 0.1.0" in seen[kind]
    assert json.loads(seen["solve"])["start_value"] == pytest.approx(0.542026, abs=1e-5)


@pytest.mark.parametrize("style", ["on_policy", "off_policy", "tabular"])
def test_an_agent_of_any_style_is_named_after_the_package_and_takes_at_most_sixty_lines(style):
    cli_json("new", "agent", "deep_dive", "--style", style, "--out", "here")
    source = "".join(path.read_text(encoding="utf-8") for path in Path("here/src/rlframe_deep_dive").iterdir())
    assert "class DeepDiveSpec(" in source
    assert "Example" not in source
    assert len(source.splitlines()) <= 60


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["agnet", "mine"], "did you mean 'agent'?"),
        (["network", "mine"], "there is no template for a network"),
        (["agent", "../mine"], "cannot be the name"),
        (["agent", "3d"], "cannot be the name"),
        (["agent", "plugins"], "cannot be the name"),
        (["agent", "PPO"], "rlframe already has the agent 'ppo'"),
        (["agent", "mine", "--style", "offpolicy"], "did you mean 'off_policy'?"),
        (["agent", "mine", "--out", "."], "is not empty"),
        (["agent", "mine", "--out", "notes.txt"], "cannot write into notes.txt"),
    ],
)
def test_a_bad_request_writes_nothing(arguments, message):
    Path("notes.txt").write_text("mine")
    result = cli("new", *arguments)
    assert result.exit_code == 2
    assert message in result.stderr
    assert [path.name for path in Path().iterdir()] == ["notes.txt"]
