"""Workers are new interpreters, yet know the caller's code; and nothing that hangs outlasts a signal or a kill."""

import importlib.util
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import gymnasium
import psutil
import pytest

import rlframe
from rlframe.run import signals
from rlframe.run.folder import RunFolder
from rlframe.run.processes import watchdog, worker
from rlframe.wiring import registry
from runs import ENVIRONMENT, assert_same_run
from toy_envs import Walk
from workers import workers

ENV = """
import ctypes, os, time
from pathlib import Path
import gymnasium, rlframe
from toy_envs import Walk

class Hanging(Walk):
    count = 0

    def __init__(self, how="never", at=150):
        super().__init__()
        self.how, self.hangs_at = how, at

    def hang(self):
        Path("pid").write_text(str(os.getpid()))
        Path("pid").rename("hung")
        if self.how == "c":  # Takes no signal, and keeps the GIL.
            libc, lock = ctypes.PyDLL(None), ctypes.create_string_buffer(64)
            libc.pthread_mutex_lock(lock), libc.pthread_mutex_lock(lock)
        time.sleep(1000)

    def step(self, action):
        self.count += 1
        if self.how != "never" and self.count == self.hangs_at:
            self.hang()
        return super().step(action)
"""

HANGING = f"""{ENV}
import sys
from functools import partial
from rlframe.run import signals
signals.PATIENCE = 0.4
how, vector = sys.argv[1:]
config = {{"env": {{"vector": vector}}, "agent": "q_learning", "out": "run", "checkpoint_every": 100}}
try:
    rlframe.train(config, ["eval.episodes=0"], env=partial(Hanging, how), progress=False)
except rlframe.Interrupted as stop:
    print(stop.step, stop.number)
"""


def hung(how, vector):
    Path("script.py").write_text(HANGING)
    command = [sys.executable, "script.py", how, vector]
    process = subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    deadline = time.monotonic() + 120
    while not Path("hung").exists():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return process


def output(process):
    """It ends only when every process that shares it has ended."""
    try:
        return process.communicate(timeout=60)
    except subprocess.TimeoutExpired:
        process.kill()
        raise


@pytest.mark.parametrize(
    ("how", "vector", "number"), [("python", "sync", signal.SIGTERM), ("c", "subprocess", signal.SIGINT)]
)
def test_a_signal_ends_a_run_whose_env_hangs_and_all_that_was_learned_is_saved(how, vector, number):
    process = hung(how, vector)
    process.send_signal(number)
    out, errors = output(process)
    assert out.split() == ["149", str(int(number))], errors
    assert RunFolder("run").read_checkpoint()["step"] == 149


def test_a_run_that_hangs_in_c_code_is_killed_and_its_last_checkpoint_is_whole():
    process = hung("c", "sync")
    process.terminate()
    assert "stuck in code that takes no signal" in output(process)[1]
    assert process.returncode == -signal.SIGKILL
    assert RunFolder("run").read_checkpoint()["step"] == 100


def test_a_worker_that_hangs_in_c_code_does_not_outlive_its_killed_parent():
    process = hung("c", "subprocess")
    stuck = psutil.Process(int(Path("hung").read_text()))
    assert stuck.pid != process.pid
    process.kill()
    try:
        output(process)
    except subprocess.TimeoutExpired:
        stuck.kill()
        raise


@pytest.mark.parametrize("hook", ["rlframe_checkpoint", "rlframe_run_end"])
def test_a_sigterm_in_or_after_the_last_save_is_not_dropped(hook):
    send = rlframe.hookimpl(specname=hook)(lambda self: signal.raise_signal(signal.SIGTERM))
    config = {"agent": "q_learning", "steps": 50, "out": "run"}
    with pytest.raises(KeyboardInterrupt) as stop:
        rlframe.train(config, env=Walk, hooks=[type("Sender", (), {hook: send})()], progress=False)
    assert stop.value.number == signal.SIGTERM
    assert rlframe.resume("run", env=Walk, progress=False).steps == 50


def test_a_signal_is_not_hidden_by_the_failure_that_follows_it():
    def fail():
        with signals.Signals():
            signal.raise_signal(signal.SIGTERM)
            raise rlframe.RunError("the simulator went too")

    with pytest.raises(KeyboardInterrupt, match="stopped by SIGTERM, after the simulator went too"):
        fail()


def test_a_slow_save_is_waited_for_and_the_handlers_are_put_back(monkeypatch):
    monkeypatch.setattr(signals, "PATIENCE", 0.05)
    monkeypatch.setattr(sys, "ps1", "", raising=False)  # So that a fault here does not kill the tests.
    handlers, saved = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)], []

    def save_then_hang():
        with signals.Signals():
            with signals.unhurried():
                signal.raise_signal(signal.SIGINT)
                time.sleep(0.4)
                saved.append(True)
            time.sleep(60)
            saved.clear()

    with pytest.raises(signals.Stopped):
        save_then_hang()
    assert saved
    assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)] == handlers
    assert signal.set_wakeup_fd(-1) == -1


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # It may land in a callback first.
@pytest.mark.parametrize(
    "agent",
    [
        {"name": "mcts", "simulations": 10**9},
        {"name": "mpc", "model": "exact", "horizon": 10_000, "iterations": 1000},
    ],
    ids=lambda agent: agent["name"],
)
def test_ctrl_c_stops_a_long_search(agent, monkeypatch):
    class CtrlC:
        @rlframe.hookimpl
        def rlframe_run_start(self):
            timer.start()

    config = {"env": "FrozenLake-v1", "steps": 1, "eval": {"episodes": 0}}
    rlframe.train(config | {"agent": {"name": "mcts", "simulations": 50}}, progress=False)  # Compiles the kernels.
    monkeypatch.setattr(signals, "PATIENCE", 0.2)
    monkeypatch.setattr(sys, "ps1", "", raising=False)
    timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(signals.Stopped, match="stopped by SIGINT"):
        rlframe.train(config | {"agent": agent}, hooks=[CtrlC()], progress=False)


SCRIPT = f"""{ENV}
import torch
with open("runs.log", "a") as log:
    log.write("the script ran\\n")

class UsesTorch(Walk):
    def step(self, action):
        torch.set_num_threads(2)
        torch.ones(500, 500).mm(torch.ones(500, 500)).exp()
        return super().step(action)

class Doubled(gymnasium.RewardWrapper):
    def reward(self, reward):
        return 2 * reward

gymnasium.register("Inner-v0", "__main__:UsesTorch")
gymnasium.register("Outer-v0", lambda: gymnasium.make("Inner-v0"))
torch.set_num_threads(2)
torch.ones(500, 500).mm(torch.ones(500, 500)).exp()
for vector in "sync", "subprocess":
    env = {{"id": "Outer-v0", "wrappers": ["__main__:Doubled"], "vector": vector}}
    rlframe.train({{"env": env, "agent": "q_learning", "steps": 5, "out": vector}}, ["eval.episodes=1"])
"""


def test_a_script_with_torch_and_its_own_envs_runs_once_and_trains_as_without_workers():
    Path("script.py").write_text(SCRIPT)
    result = subprocess.run([sys.executable, "script.py"], env=ENVIRONMENT, capture_output=True, text=True, timeout=200)
    assert result.returncode == 0, result.stderr
    assert Path("runs.log").read_text() == "the script ran\n"
    assert_same_run("sync", "subprocess")


def test_a3c_knows_the_envs_of_a_plugin_file():
    Path("mine.py").write_text(f"{ENV}\ngymnasium.register('Mine-v0', Hanging)")
    registry.add_plugin("mine.py")
    try:
        agent = {"name": "a3c", "rollout_steps": 4, "network": {"hidden": [4]}}
        assert rlframe.train({"env": "Mine-v0", "agent": agent, "steps": 8}, ["eval.episodes=0"]).steps == 8
    finally:
        del gymnasium.registry["Mine-v0"], sys.modules["mine"]


def test_all_evaluations_share_their_workers_which_find_a_module_that_is_not_on_the_path(monkeypatch):
    class Count:
        @rlframe.hookimpl
        def rlframe_evaluation(self):
            seen.append({one.pid for one in workers()})

    Path("far").mkdir()
    Path("far/away.py").write_text(ENV)
    spec, seen = importlib.util.spec_from_file_location("away", "far/away.py"), []
    monkeypatch.setitem(sys.modules, "away", module := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)
    config = {"env": {"vector": "subprocess"}, "agent": "q_learning", "steps": 30, "eval": {"every": 10, "episodes": 1}}
    rlframe.train(config, env=module.Hanging, hooks=[Count()], progress=False)
    assert len(seen[0]) == 2
    assert seen == [seen[0]] * 3
    assert workers() == []


def test_a_worker_whose_env_hangs_as_it_closes_is_killed(monkeypatch):
    class SlowToClose(Walk):
        def close(self, parent=os.getpid()):  # noqa: B008
            time.sleep(0 if os.getpid() == parent else 1000)

    monkeypatch.setattr(worker, "GRACE_SECONDS", 0.2)
    config = {"env": {"vector": "subprocess"}, "agent": "q_learning", "steps": 5, "eval": {"episodes": 0}}
    assert rlframe.train(config, env=SlowToClose, progress=False).steps == 5
    assert workers() == []


def test_a_worker_imports_nothing_from_someone_elses_run(monkeypatch):
    class ImportsInWorkers(Walk):
        def reset(self, *, seed=None, options=None, parent=os.getpid()):  # noqa: B008
            if os.getpid() != parent and Path("helper.py").exists():
                importlib.import_module("helper")
            return super().reset(seed=seed)

    config = {"env": {"vector": "subprocess"}, "agent": "q_learning", "steps": 5, "eval": {"episodes": 0}}
    monkeypatch.chdir(rlframe.train(config, env=ImportsInWorkers, progress=False).path)
    monkeypatch.syspath_prepend("")
    for name in "helper", "numpy", "pickle", "sitecustomize", "lazy_loader":
        Path(f"{name}.py").write_text("open('executed', 'w')")
    with pytest.raises(rlframe.RunError, match="helper would be imported from the run's own folder"):
        rlframe.evaluate(".", 1, env=ImportsInWorkers)
    assert not Path("executed").exists()


SETTINGS = """
from types import SimpleNamespace
import gymnasium, numpy as np

ONE, CONFIG, OPTIONS = 0, {"ten": 0}, SimpleNamespace(hundred=np.zeros(1))

class Pays(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(1)
    thousand = 0

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action, config=CONFIG):
        return 0, ONE + config["ten"] + OPTIONS.hundred[0] + self.thousand, True, False, {}
"""


@pytest.fixture
def settings(monkeypatch):
    Path("settings.py").write_text(SETTINGS)
    monkeypatch.syspath_prepend(Path.cwd())
    yield importlib.import_module("settings")
    del sys.modules["settings"]


def test_values_that_the_caller_set_in_its_own_module_hold_in_workers(settings):
    settings.ONE, settings.CONFIG["ten"], settings.OPTIONS.hundred[0], settings.Pays.thousand = 1, 10, 100, 1000
    config = {"env": {"vector": "subprocess"}, "agent": "q_learning", "steps": 2, "eval": {"episodes": 1}}
    run = rlframe.train(config, env=settings.Pays, progress=False)
    assert run.metrics[-1]["return"] == run.evaluation.mean_return == 1111


def test_a_sweep_is_trained_again_for_another_such_value(settings):
    config = {"agent": "q_learning", "steps": 2, "eval": {"episodes": 1}}
    for settings.ONE in 1, 2:
        sweep = rlframe.sweep(config, seeds=1, env=settings.Pays, out="sweep", progress=False)
        assert sweep.variants[0].scores == [settings.ONE]


ONCE = """
import gymnasium, os, sqlite3

PAY, _ready, _simulator = 1, False, None

class Once(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(1)

    def __init__(self):
        global _ready, _simulator
        if not _ready:
            open(f"started-{os.getpid()}", "x").close()
            _simulator, _ready = sqlite3.connect(":memory:"), True

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, PAY * _simulator.execute("select 1").fetchone()[0], True, False, {}
"""


@pytest.mark.parametrize("start", ["import once", ONCE + "import __main__ as once"], ids=["module", "script"])
def test_workers_get_what_the_script_set_but_not_what_an_env_did(start):
    Path("once.py").write_text(ONCE)
    Path("script.py").write_text(
        f"""{start}
import rlframe
for once.PAY, vector in (2, "subprocess"), (3, "sync"), (4, "subprocess"):
    config = dict(env=dict(vector=vector), agent="q_learning", steps=4, eval=dict(episodes=1, every=2))
    run = rlframe.train(config, env=once.Once, progress=False)
    print(int(run.metrics[-1]["return"]), int(run.evaluation.mean_return))
""".replace('"x"', '"x"' if start == "import once" else '"w"')
    )
    done = subprocess.run([sys.executable, "script.py"], env=ENVIRONMENT, capture_output=True, text=True, check=False)
    assert done.stdout.split() == list("223344"), done.stderr


def test_the_notice_of_a_stop_comes_once_though_a_save_starts_the_clock_again(capfd):
    dog = watchdog._Watchdog(0)
    dog.obey(watchdog.WATCH, 10, 1)
    for order in signal.SIGTERM, watchdog.RESUME:
        dog.obey(order, 0, 0)
        dog.steps[0][1]()
    assert capfd.readouterr().err.count("stopping") == 1
