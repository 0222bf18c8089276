"""Real processes, stopped by real signals."""

import multiprocessing
import os
import random
import resource
import shlex
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import rlframe
from rlframe.run import store
from runs import ENVIRONMENT, SMALL_PPO, SMALL_SAC, assert_same_run, cli, tensors

# Children are forked from a server that has imported torch once.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["rlframe.deep", "rlframe.run.api", "numba"])

CADENCE = {"steps": 3000, "checkpoint_every": 170, "log_every": 50, "eval": {"every": 700, "episodes": 1}}
CONFIGS = {
    "tabular": {"env": {"id": "Taxi-v4", "num_envs": 2}, "agent": "q_learning"} | CADENCE,
    "on-policy": {"env": {"id": "CartPole-v1", "num_envs": 2}, "agent": SMALL_PPO} | CADENCE,
    "off-policy": {"env": "Pendulum-v1", "agent": SMALL_SAC | {"train_every": 4, "buffer": {"capacity": 900}}}
    | CADENCE,
}

VICTIM = """
import os, signal, threading
import rlframe
from rlframe.run import store

def die():
    os.kill(os.getpid(), signal.SIGKILL)

def dying_save(arrays, path, metadata, save=store.save_file):
    save(arrays, path, metadata)
    if Fuse.lit and metadata["kind"] == how:
        os.truncate(path, int(os.path.getsize(path) * share))
        die()

class Fuse:
    lit = False

    @rlframe.hookimpl
    def rlframe_metrics(self, training):
        if training.step >= step and not Fuse.lit:
            Fuse.lit = True
            if how == "any moment":
                threading.Timer(share / 100, die).start()

os.chdir(folder)
store.save_file = dying_save
if os.path.exists("killed"):
    rlframe.resume("killed", hooks=[Fuse()], progress=False)
else:
    rlframe.train(config, ["out=killed"], hooks=[Fuse()], progress=False)
"""


@pytest.mark.parametrize("family", CONFIGS)
def test_a_run_killed_again_and_again_equals_an_unbroken_one(family):
    rng = random.Random(family)
    steps = sorted(rng.sample(range(50, 1800), 4))
    for step, how in zip(steps, ["any moment", "checkpoint", "any moment", "policy"], strict=True):
        given = {"config": CONFIGS[family], "folder": str(Path.cwd()), "step": step, "how": how, "share": rng.random()}
        victim = PROCESSES.Process(target=exec, args=(VICTIM, given))
        victim.start()
        victim.join(200)
        assert victim.exitcode == -signal.SIGKILL
        assert how == "any moment" or list(Path("killed").rglob(".tmp*"))
    whole = rlframe.train(CONFIGS[family])
    assert_same_run(rlframe.resume("killed"), whole)
    assert tensors("killed", "best") == tensors(whole, "best")
    assert not list(Path("killed").rglob(".tmp*"))


LONG = ["env=toy_envs:Walk-v0", "agent=q_learning", "agent.lr.steps=1000", "agent.epsilon.steps=1000", "eval.every=0"]


def started(*overrides):
    command = [sys.executable, "-m", "rlframe", "train", *LONG, "steps=1e9", "out=my run", *overrides]
    process = subprocess.Popen(command, env=ENVIRONMENT, stderr=subprocess.PIPE, text=True, start_new_session=True)
    metrics, deadline = Path("my run/metrics.csv"), time.monotonic() + 120
    while not (metrics.exists() and metrics.read_text().count("\n") > 2):
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return process


@pytest.mark.parametrize(("number", "vector"), [(signal.SIGINT, "subprocess"), (signal.SIGTERM, "sync")])
def test_a_signal_saves_and_prints_how_to_go_on(number, vector):
    process = started(f"env.vector={vector}")
    os.killpg(process.pid, number)
    message = process.communicate(timeout=60)[1]
    assert process.returncode == 128 + number
    assert "Traceback" not in message
    steps = f"steps={store.load(Path('my run/policy.safetensors'), 'policy')['step'] + 500}"
    _, *command = shlex.split(message.partition("continue with: ")[2])
    assert cli(*command, steps).exit_code == 0
    assert_same_run("my run", rlframe.train(None, [*LONG, steps]))


def test_a_second_process_is_refused_and_no_worker_outlives_the_first():
    process = started("env.vector=subprocess")
    try:
        result = cli("resume", "my run")
    finally:
        process.kill()
    assert result.exit_code == 2
    assert "another process" in result.stderr
    process.communicate(timeout=60)  # Returns once every process that shares the pipe has ended.


def test_signals_are_left_alone_outside_the_main_thread():
    results = []
    thread = threading.Thread(target=lambda: results.append(rlframe.train(None, [*LONG, "steps=10"])))
    thread.start()
    thread.join()
    assert results[0].steps == 10


def test_a_full_disk_is_a_clear_error_and_the_last_checkpoint_stays_good():
    class FillDisk:
        @rlframe.hookimpl
        def rlframe_checkpoint(self, path):
            resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size // 2, limits[1]))

        @rlframe.hookimpl
        def rlframe_run_end(self):
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(rlframe.RunError, match=r"could not write .*340\.safetensors.*too large.*intact"):
        rlframe.train(CONFIGS["tabular"], ["out=full"], hooks=[FillDisk()], progress=False)
    assert [path.name for path in Path("full/checkpoints").iterdir()] == ["000000000000170.safetensors"]
    assert_same_run(rlframe.resume("full"), rlframe.train(CONFIGS["tabular"]))
