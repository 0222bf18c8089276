import os
import subprocess
import sys
import time

import numpy as np
import pytest

import rlframe
from on_policy import make_agent, weights
from rlframe import InputError, RunError
from runs import ENVIRONMENT, Crash, CrashAfter
from toy_envs import Walk
from workers import workers

AGENT = {"name": "a3c", "workers": 2, "rollout_steps": 8, "network": {"hidden": [4]}}


def train(*hooks, env=Walk, **config):
    settings = {"agent": AGENT, "steps": 400, "log_every": 40, "out": "run", "eval": {"episodes": 0}} | config
    try:
        return rlframe.train(settings, env=env, hooks=hooks, progress=False)
    finally:
        assert workers() == []


class AtStart:
    def __init__(self, act):
        self.act = act

    @rlframe.hookimpl
    def rlframe_run_start(self, training):
        self.act(training.agent)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_workers_move_the_shared_parameters_while_the_run_stands_still():
    def watch(agent):
        before = weights(agent.policy, agent.critic)
        wait_for(lambda: agent.exchange() == 2 * 400)
        assert agent.steps == 0
        assert np.abs(weights(agent.policy, agent.critic) - before).max() > 0.01

    run = train(AtStart(watch), agent=AGENT | {"workers": 3})
    assert (run.steps, run.metrics[-1]["total_steps"]) == (400, pytest.approx(1200, abs=40))
    assert not rlframe.build("agent", "a3c").reproducible


def test_a_killed_worker_is_an_error_and_the_run_can_go_on():
    def kill(agent):
        worker = workers()[0]
        worker.kill()
        wait_for(lambda: worker not in workers())

    with pytest.raises(RunError, match=r"worker \d died: it was killed by signal 9.*is saved"):
        train(AtStart(kill))
    assert rlframe.resume("run", env=Walk, progress=False).steps == 400


def test_an_exception_in_a_workers_env_is_reported():
    def env(parent=os.getpid()):  # noqa: B008
        return Walk() if os.getpid() == parent else Walk("raise", at=3)

    with pytest.raises(RunError, match=r"worker \d failed.*the simulator is gone"):
        train(env=env, steps=10**9)


def test_no_worker_outlives_a_failed_run():
    with pytest.raises(Crash):
        train(CrashAfter(40), steps=10**9)


KILLED_RUN = f"""
import os, rlframe, toy_envs, workers

class Die:
    @rlframe.hookimpl
    def rlframe_run_start(self, training):
        print(len(workers.workers()), flush=True)
        os._exit(0)

rlframe.train({{"agent": {AGENT}, "steps": 10**9}}, env=toy_envs.Walk, hooks=[Die()], progress=False)
"""


def test_no_worker_outlives_a_killed_run():
    # The output ends only when every process that inherited it has gone.
    output = subprocess.run([sys.executable, "-c", KILLED_RUN], env=ENVIRONMENT, capture_output=True, timeout=120)
    assert output.stdout.strip() == b"1", output.stderr


def test_a_gpu_is_refused_with_the_reason():
    context = make_agent({"name": "a2c"}).context
    with pytest.raises(InputError, match="device: a3c shares its parameters"):
        rlframe.build("agent", "a3c").build(rlframe.Context(**vars(context) | {"device": "cuda"}))
