import sys
from pathlib import Path

import pytest

import rlframe
from rlframe.wiring import registry
from runs import cli
from sandbox import cli_json, forget_discovery, own_registry

SOLVER = '''
from rlframe.mdp import IterativeSolver

class Mine(IterativeSolver):
    """From {origin}."""

    def stepper(self, mdp, gamma):
        return lambda backed: backed.v
'''
PLAN = "train", "env=FrozenLake-v1", "agent=planner", "steps=10", "eval.episodes=1"


@pytest.fixture(autouse=True)
def site():
    with own_registry():
        yield
    for module in "first", "second":
        sys.modules.pop(module, None)


def install(distribution, source=SOLVER, target=":Mine", group="rlframe.solvers"):
    """Lay a distribution out as pip does, in a folder of its own on the path."""
    info = Path(distribution, f"{distribution}-1.2.dist-info").absolute()
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {distribution}\nVersion: 1.2\n")
    (info / "entry_points.txt").write_text(f"[{group}]\nmine = {distribution}{target}\n")
    info.with_name(f"{distribution}.py").write_text(source.format(origin=distribution))
    sys.path.insert(0, str(info.parent))
    forget_discovery()


def refusal(*arguments):
    result = cli(*arguments)
    assert result.exit_code == 2, result.output
    return result.stderr


def test_listing_imports_no_plugin():
    install("first")
    assert "mine (first)" in cli("list", "solvers").stdout
    assert "first" not in sys.modules


@pytest.mark.parametrize(
    ("source", "target", "reason"),
    [
        ("import no_such_dependency", ":Mine", "first.py:1: import no_such_dependency"),
        ("def (", ":Mine", "SyntaxError"),
        ("raise SystemExit(3)", ":Mine", "SystemExit"),
        (SOLVER, ":Mien", "no attribute 'Mien'"),
        ("Mine = 3", ":Mine", "but it is none"),
        (SOLVER.replace("stepper", "steper"), ":Mine", "does not define stepper"),
    ],
    ids=["dependency", "syntax", "exit", "attribute", "not a class", "abstract"],
)
def test_a_broken_plugin_breaks_only_what_names_it_and_check_shows_why(source, target, reason):
    install("first", source, target)
    assert "mine" in cli_json("list")["solvers"]
    assert "agent.solver" in refusal(*PLAN, "agent.solver=mine")
    assert cli_json(*PLAN)["steps"] == 10
    (row,) = cli_json("check", "solver", "mine", exit_code=1)["checks"]
    assert reason in row["message"]


def test_the_schema_leaves_a_broken_plugin_out():
    install("first", "1 / 0")
    assert {"solver.value_iteration", "solver.mine"} & set(cli_json("schema")["definitions"]) == {
        "solver.value_iteration"
    }


def test_a_broken_hook_module_breaks_no_run_and_check_shows_why():
    install("first", "1 / 0", "", "rlframe")
    assert cli_json(*PLAN)["steps"] == 10
    report = cli_json("check", "--only", "loads", exit_code=1)
    assert ["first.py:1: 1 / 0" in row["message"] for row in report["checks"] if row["status"] == "failed"] == [True]


def test_a_shared_name_is_an_error_until_one_is_chosen_and_a_saved_run_keeps_its_own():
    install("first")
    run = cli_json(*PLAN, "agent.solver=mine")["run"]
    install("second")
    message = refusal(*PLAN, "agent.solver=mine")
    assert "first:mine" in message
    assert "second:mine" in message
    assert {"first:mine", "second:mine"} <= set(cli_json("list")["solvers"])
    assert cli_json("describe", "solver", "second:mine")["summary"] == "From second."
    assert cli_json("check", "solver", "second:mine")["ok"]
    assert cli_json("resume", run, "steps=20")["steps"] == 20
    assert "first:mine" in Path(run, "config.yaml").read_text()


@pytest.mark.parametrize("command", ["resume", "evaluate"])
def test_a_run_whose_plugin_is_missing_says_what_to_install(command):
    install("first")
    run = cli_json(*PLAN, "agent.solver=mine")["run"]
    sys.path.pop(0)
    forget_discovery()
    assert "first 1.2" in refusal(command, run)


def test_a_run_whose_plugin_came_from_a_file_asks_for_it():
    Path("first.py").write_text(SOLVER + "\nimport rlframe\nrlframe.register(Mine)")
    with own_registry():
        run = cli_json(*PLAN, "agent.solver=mine", "--plugin", "first.py")["run"]
    assert "--plugin" in refusal("evaluate", run)
    assert cli_json("evaluate", run, "--plugin", "first.py")["returns"]


def test_a_file_that_registers_nothing_is_not_said_to_pass():
    Path("first.py").write_text(SOLVER)
    assert "@rlframe.register" in refusal("check", "--plugin", "first.py")


def test_a_plugin_file_that_fails_says_where():
    Path("first.py").write_text("x = 1\ny = x / 0\n")
    assert "first.py:2" in refusal("list", "--plugin", "first.py")


def test_registering_again_replaces_the_class():
    for scale in 1, 2:

        @rlframe.register
        class MyGAE(rlframe.Estimator):
            size: int = scale

            def estimate(self, rollout, gamma):
                raise NotImplementedError

        assert rlframe.build("estimator", "My-GAE").size == scale


def test_only_a_component_can_be_registered():
    with pytest.raises(rlframe.InputError, match="subclass Estimator"):
        rlframe.register(dict)


HOOK = """
import rlframe

@rlframe.hookimpl
def rlframe_run_start():
    print("hook of {origin}")
"""


def test_two_plugin_files_may_share_a_name():
    for folder in "a", "b":
        Path(folder).mkdir()
        Path(folder, "first.py").write_text(HOOK.format(origin=folder))
    said = cli(*PLAN, "--plugin", "a/first.py", "--plugin", "b/first.py", "--plugin", "a/first.py").stderr
    assert (said.count("hook of a"), said.count("hook of b")) == (1, 1)
    assert registry.added_sources() == [str(Path(folder, "first.py").absolute()) for folder in "ab"]


def test_an_installed_hook_plugin_may_be_named_again():
    install("first", HOOK, target="", group="rlframe")
    assert cli(*PLAN, "--plugin", "first").stderr.count("hook of first") == 1


@pytest.mark.parametrize(
    ("kind", "group"), [("bonus", "bonuses"), ("strategy", "strategies"), ("cache", "caches"), ("bias", "biases")]
)
def test_a_package_adds_a_kind_by_its_entry_point_group(kind, group):
    source = f'''
import rlframe

class Kind(rlframe.Component):
    kind = "{kind}"

class Mine(Kind):
    """One of a new kind."""

    size: int = rlframe.option(3, "Its size.")

class Holder(rlframe.Spec):
    part: Kind = rlframe.option("mine", "A slot, though its class has no abstract method.")
'''
    install("first", source, group=f"rlframe.{group}")
    assert cli_json("list")[group] == ["mine"]
    assert cli_json("describe", group, "mine")["kind"] == cli_json("describe", kind, "mine")["kind"] == kind
    holder = sys.modules[registry.load(kind, "mine").__module__].Holder
    assert holder.from_config({"part": {"size": 4}}).to_config() == {"part": {"name": "mine", "size": 4}}
