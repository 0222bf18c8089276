"""The import rules that import-linter cannot state."""

from importlib.metadata import entry_points

import grimp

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

for kind in registry.KINDS:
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


def test_no_plugin_imports_another():
    graph = grimp.build_graph("rlframe_plugins", cache_dir=None)
    groups = [f"rlframe.{kind}" for kind in ("agents", "buffers", "estimators", "solvers", "networks")]
    plugins = {point.module.removesuffix("_spec") for group in groups for point in entry_points(group=group)}
    pairs = [
        (importer.removesuffix("_spec"), imported.removesuffix("_spec"))
        for importer in graph.modules
        for imported in graph.find_modules_directly_imported_by(importer)
    ]
    assert pairs
    assert [(one, other) for one, other in pairs if one != other and {one, other} & plugins] == []
