"""The import rules that import-linter cannot state."""

from runs import python

WITHOUT_TORCH = """
import sys
from rlframe.cli import app
from rlframe.wiring import presets, registry

def run(*arguments):
    assert not app(list(arguments), standalone_mode=False), arguments

run("--help")
run("list")
assert not {"numpy", "gymnasium"} & set(sys.modules)

from rlframe import RunConfig
from rlframe.wiring import config

for kind in registry.kinds():
    for entry in registry.entries(kind):
        run("describe", kind, entry.name)
for entry in registry.entries("agent"):
    config.load_config(RunConfig, {"env": "CartPole-v1", "agent": entry.name})
for name in presets.presets():
    config.load_config(RunConfig, name)
for agent in ("q_learning", "planner"):
    run("train", "env=FrozenLake-v1", f"agent={agent}", "steps=100")
assert "torch" not in sys.modules
"""


def test_torch_is_imported_only_by_deep_runs():
    result = python("-c", WITHOUT_TORCH)
    assert result.returncode == 0, result.stderr
