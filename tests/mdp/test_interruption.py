import os
import signal
import sys
import time
from functools import partial

import numpy as np
import psutil
import pytest
from scipy import sparse

from models import random_arrays
from rlframe import FiniteMDP, RunError, solve
from rlframe.mdp import LinearSystem, killable, linear
from rlframe_plugins.solvers import linear_program


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_linear_program_of_hours_stops_when_told_and_leaves_no_process(number):
    FiniteMDP(*random_arrays(10_000)).save("model.npz")
    command = [sys.executable, "-m", "rlframe", "solve", "mdp=model.npz", "solver=linear_program"]
    # A shell's background job ignores SIGINT, and would pass that on.
    solving = psutil.Popen(command, preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL))
    try:
        while not any(child.cpu_times().user > 1.5 for child in solving.children()):
            assert solving.poll() is None
            time.sleep(0.05)
        (highs,) = solving.children()
        solving.send_signal(number)
        assert solving.wait(60) == (130 if number == signal.SIGINT else -number)
        deadline = time.monotonic() + 60
        while is_alive(highs) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert not is_alive(highs)
    finally:
        if solving.poll() is None:
            solving.kill()


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_program_solved_apart_has_the_same_answer(monkeypatch):
    mdp = FiniteMDP(*random_arrays(30))
    monkeypatch.setattr(linear_program, "QUICK_WORK", 0)
    assert linear_program.least_superharmonic(mdp, 0.9) == pytest.approx(solve(mdp, gamma=0.9).v, abs=1e-5)


def test_a_large_factorisation_is_done_apart(monkeypatch):
    calls, states = [], 3000
    monkeypatch.setattr(linear, "QUICK_WORK", 0)
    monkeypatch.setattr(linear, "killable", lambda call: calls.append(call) or killable(call))
    walk = sparse.diags_array([0.5, 0.5], offsets=[-1, 1], shape=(states, states))
    cell = np.arange(1, states + 1)
    assert LinearSystem(walk, np.ones(states), 1).solve() == pytest.approx(cell * (states + 1 - cell))
    assert len(calls) == 1


def test_an_error_or_a_death_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        killable(partial(divmod, 1, 0))
    with pytest.raises(RunError, match="without an answer"):
        killable(partial(os._exit, 9))
