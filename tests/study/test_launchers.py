"""Real processes, and a real Dask scheduler and workers on 127.0.0.1."""

import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import psutil
import pytest

import rlframe
from rlframe.wiring.registry import add_plugin
from rlframe_plugins.launchers.dask import local_cluster
from runs import ENVIRONMENT, python
from sweeps import WALK, assert_same_sweep, inline_sweep, process_at, wait_until, write_gate

CONFIG = WALK | {"agent": "tally", "checkpoint_every": 100}
pytestmark = pytest.mark.usefixtures("without_the_figure")


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def listening(*processes):
    return {one.laddr.ip for process in processes for one in process.net_connections() if one.status == "LISTEN"}


def test_a_death_in_the_pool_costs_one_task():
    with rlframe.ProcessPool(1) as pool:
        tasks = [partial(os._exit, 3), partial(print, "noise"), partial(os.getenv, "OMP_NUM_THREADS"), os.getpid]
        dead, printing, threads, pid = map(pool.submit, tasks)
        with pytest.raises(rlframe.WorkerLost, match="exited with code 3"):
            dead.result()
        assert (printing.result(), threads.result(), gone(pid.result())) == (None, "1", False)
    assert gone(pid.result())


@pytest.mark.parametrize(("number", "code"), [(signal.SIGKILL, -9), (signal.SIGTERM, 143)])
def test_a_sweep_killed_half_way_ends_as_an_undisturbed_one(number, code):
    flag = write_gate(seconds=1.5)
    add_plugin("gate.py")
    Path("walk.json").write_text(json.dumps(CONFIG))
    command = ["sweep", "walk.json", "out=killed", "--seeds=3", "--workers=1", "--plugin=gate.py"]
    with subprocess.Popen([sys.executable, "-m", "rlframe", *command], env=ENVIRONMENT) as sweep:
        worker = process_at(flag)
        sweep.send_signal(number)
    assert sweep.returncode == code
    wait_until(lambda: gone(worker))
    assert [run.status for run in rlframe.load_sweep("killed").runs] == ["finished", "unfinished", "unfinished"]
    assert_same_sweep(inline_sweep(config=CONFIG, seeds=3, out="killed"), inline_sweep(config=CONFIG, seeds=3))


SCRIPT = """
import gymnasium, rlframe
from rlframe_plugins.tabular.q_learning import QLearning
from toy_envs import Walk

class Dear(Walk):
    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, 3.0, *rest

@rlframe.register
class Mine(QLearning):
    extra: int = rlframe.option(0, "Unused.")

gymnasium.register("Dear-v0", Dear)
config = {"env": {"id": "Dear-v0", "vector": "subprocess"}, "agent": "mine", "steps": 50}
print(rlframe.sweep(config, {"agent.extra": [1, 2]}, seeds=1, launcher={"name": "local", "workers": 1}).variants[1].iqm)
"""


def test_what_a_script_defines_reaches_the_workers_without_a_main_guard():
    result = python("-c", SCRIPT)
    assert result.stdout == "21.0\n", result.stderr


def test_a_killed_process_is_retried_on_the_local_dask_cluster():
    flag = write_gate()
    add_plugin("gate.py")
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(inline_sweep, {"seed": 1}, CONFIG, seeds=1, out="dask", launcher="dask")
        worker = process_at(flag)
        addresses = listening(psutil.Process())
        os.kill(worker, signal.SIGKILL)
    assert addresses == {"127.0.0.1"}
    assert_same_sweep(running.result(), inline_sweep({"seed": 1}, CONFIG, seeds=1))


WORKER = """
import asyncio, sys
from distributed import Worker

async def main():
    async with Worker(sys.argv[1], host="127.0.0.1", nthreads=1, dashboard=False, dashboard_address="127.0.0.1:0") as w:
        await w.finished()

asyncio.run(main())
"""


def test_a_lost_dask_workers_run_is_retried_and_comes_home(tmp_path):
    flag = write_gate(seconds=1.5)
    add_plugin("gate.py")
    Path("elsewhere").mkdir()
    environment = ENVIRONMENT | {"TMPDIR": str(tmp_path / "elsewhere")}
    with local_cluster(1) as cluster, ThreadPoolExecutor(1) as thread:
        cluster.scale(0)
        wait_until(lambda: not cluster.scheduler.workers)
        command = [sys.executable, "-c", WORKER, cluster.scheduler_address]
        workers = [psutil.Popen(command, cwd="elsewhere", env=environment) for _ in range(2)]
        try:
            launcher = {"name": "dask", "address": cluster.scheduler_address}
            running = thread.submit(inline_sweep, config=CONFIG, out="dask", launcher=launcher)
            wait_until(lambda: flag.exists() or (running.done() and running.result()))
            trainer = psutil.Process(process_at(flag))
            assert listening(psutil.Process(), *workers) == {"127.0.0.1"}
            assert not list(Path("dask").glob("*/seed-1"))
            Path("gate.py").rename("moved.py")  # The retry can only have it from its task.
            (victim,) = (worker for worker in workers if worker.pid == trainer.ppid())
            victim.kill()
            sweep = running.result(timeout=120)
        finally:
            for worker in workers:
                if worker.poll() is None:
                    worker.kill()
                worker.wait()
    wait_until(lambda: gone(trainer.pid))
    Path("moved.py").rename("gate.py")
    assert_same_sweep(sweep, inline_sweep(config=CONFIG))


def test_a_scheduler_that_does_not_answer_is_bad_input():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        launcher = {"name": "dask", "address": f"tcp://127.0.0.1:{closed.getsockname()[1]}", "timeout": 0.2}
        with pytest.raises(rlframe.InputError, match="no scheduler answers"):
            inline_sweep(launcher=launcher)
    assert not Path("runs").exists()
