"""The import rules that import-linter cannot state."""

from collections import defaultdict
from importlib.metadata import entry_points

import grimp

from rlframe.wiring.registry import KINDS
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


def test_no_plugin_imports_another_or_shares_a_module_with_one():
    """A plugin is a module with an entry point, its x_spec twin, and any helper module that it alone uses."""
    graph = grimp.build_graph("rlframe_plugins", cache_dir=None)
    points = [point for kind in KINDS for point in entry_points(group=f"rlframe.{kind}s")]
    plugins = {point.module.removesuffix("_spec") for point in points}
    users = defaultdict(set)
    for module in graph.modules:
        if (plugin := module.removesuffix("_spec")) in plugins:
            for used in {module} | graph.find_upstream_modules(module):
                users[used].add(plugin)
    assert users
    assert {module: names for module, names in users.items() if len(names) > 1} == {}
