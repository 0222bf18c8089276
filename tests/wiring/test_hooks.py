import json
import sys
from pathlib import Path

import pytest

import rlframe
from rlframe.wiring import registry
from rlframe.wiring.hooks import runs_user_code
from runs import cli, python
from sandbox import cli_json, forget_discovery, own_registry

RUN = {"env": "FrozenLake-v1", "agent": "q_learning", "steps": 10, "eval": {"episodes": 1}}
OFFER = """
import rlframe

@rlframe.hookimpl
def rlframe_components():
    def load():
        from rlframe_plugins.solvers.value_iteration import ValueIteration
        return type("Offered", (ValueIteration,), {})

    return [rlframe.Entry("solver", "Offered-Solver", "offering", "1", load)]
"""


@pytest.fixture(autouse=True)
def site():
    with own_registry():
        yield
    for module in "offering", "neighbour", "one", "two":
        sys.modules.pop(module, None)


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return path


def install_hook_module(source):
    write("site/offering-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: offering\nVersion: 1\n")
    write("site/offering-1.dist-info/entry_points.txt", "[rlframe]\noffering = offering\n")
    write("site/offering.py", source)
    sys.path.insert(0, str(Path("site").absolute()))
    forget_discovery()


class Marked:
    @rlframe.hookimpl
    def rlframe_metrics(self): ...


class HalfMarked(Marked):
    def rlframe_evaluation(self): ...


class Overridden(Marked):
    def rlframe_metrics(self): ...


class Misspelt:
    @rlframe.hookimpl
    def rlframe_metric(self): ...


class WrongArgument:
    @rlframe.hookimpl
    def rlframe_metrics(self, trainer): ...


class Awaiting:
    @rlframe.hookimpl
    async def rlframe_metrics(self): ...


class Offering:
    @rlframe.hookimpl
    def rlframe_components(self): ...


@pytest.mark.parametrize(
    ("hook", "message"),
    [
        (HalfMarked(), "HalfMarked.rlframe_evaluation would never be called; put @rlframe.hookimpl"),
        (Overridden(), "Overridden.rlframe_metrics would never be called"),
        (Misspelt(), "did you mean 'rlframe_metrics'"),
        (WrongArgument(), "trainer"),
        (Awaiting(), "is async"),
        (Offering(), "use rlframe.register"),
        (Marked, r"write Marked\(\)"),
        (print, "print has no hooks"),
    ],
)
def test_a_hook_that_would_never_be_called_is_refused_before_the_run(hook, message):
    with pytest.raises(rlframe.InputError, match=message):
        rlframe.train(RUN, hooks=[hook], progress=False)
    assert not Path("runs").exists()


def test_a_plugin_files_unmarked_hook_is_refused():
    result = cli("list", "--plugin", write("one.py", "def rlframe_run_start(): ..."))
    assert result.exit_code == 2
    assert "one.rlframe_run_start would never be called" in result.stderr


def test_a_users_hook_is_told_from_a_built_in_one():
    relay = registry.hooks(Marked(), rlframe.build("logger", "csv").build())
    assert runs_user_code(relay.rlframe_metrics)
    assert not runs_user_code(relay.rlframe_evaluation)


@pytest.mark.parametrize("again", [(), ("--plugin", "offering")])
def test_an_installed_hook_module_offers_components(again):
    install_hook_module(OFFER)
    assert cli_json("list", *again)["solvers"].count("offered_solver") == 1
    assert cli_json("solve", "env=FrozenLake-v1", "solver=offered-solver", *again)["solver"] == "offered_solver"


@pytest.mark.parametrize("offer", ["1 / 0", "[dict]"])
def test_a_broken_offer_loses_only_its_own_components(offer):
    install_hook_module(f"{OFFER.partition('    def load')[0]}    return {offer}")
    result = cli("list")
    assert "value_iteration" in result.stdout
    assert "offering (offering) is broken" in result.stderr


def test_a_plugin_file_imports_its_neighbour_once():
    write("a/neighbour.py", "print('neighbour runs')")
    result = cli("list", "--plugin", write("a/one.py", "import neighbour"), "--plugin", "a/neighbour.py")
    assert (result.exit_code, result.stderr) == (0, "neighbour runs\n")


def test_a_plugin_file_is_never_given_the_neighbour_of_another():
    for folder in "ab":
        write(f"{folder}/neighbour.py", f"NAME = {folder!r}")
    one, two = (write(path, "from neighbour import NAME") for path in ("a/one.py", "b/two.py"))
    result = cli("list", "--plugin", one, "--plugin", two)
    assert result.exit_code == 2
    assert "its neighbour neighbour has the name of a module in" in result.stderr


@pytest.mark.parametrize(
    ("env", "message"),
    [("highway-v0", "write env=MODULE:highway-v0"), ("json:highway-v0", "importing json did not register it")],
)
def test_an_unknown_env_says_how_an_id_is_registered(env, message):
    assert message in cli("train", f"env={env}", "agent=ppo").stderr


def test_only_the_result_reaches_standard_output():
    noisy = """
import atexit, ctypes, os, sys, gymnasium
from gymnasium.envs.toy_text import FrozenLakeEnv

def noisy():
    os.write(1, b"descriptor ")
    ctypes.CDLL(None).printf(b"buffered ")
    os.system("echo child")
    print("original", file=sys.__stdout__)
    atexit.register(print, "late")
    return FrozenLakeEnv()

gymnasium.register("Noisy-v0", noisy)
"""
    result = python("-m", "rlframe", "solve", "env=Noisy-v0", "--json", "--plugin", write("one.py", noisy))
    assert json.loads(result.stdout)["converged"]
    assert {"descriptor", "buffered", "child", "original", "late"} <= set(result.stderr.split())


def test_the_csv_logger_keeps_a_last_row_that_lacks_its_newline():
    run = rlframe.train(RUN, {"loggers": ["csv"], "eval.every": 5, "checkpoint_every": 100}, progress=False)
    table = run.path / "evaluations.csv"
    header, first, _ = table.read_text().splitlines()
    table.write_text(f"{header}\n{first}")
    rlframe.resume(run, steps=15, progress=False)
    assert table.read_text().splitlines()[1] == first
