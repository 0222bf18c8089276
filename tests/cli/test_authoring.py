import re
from pathlib import Path

import pytest

from runs import cli, python
from sandbox import own_registry

FAULTY = Path(__file__).parents[1] / "testing" / "fixtures" / "faulty_estimators.py"


def test_a_failure_is_shown_with_its_cause_and_what_builds_on_it_is_skipped():
    with own_registry():
        result = cli("check", "estimator", "time_limit_ends", "--plugin", FAULTY)
    assert result.exit_code == 1
    assert "FAILED estimator time_limit_ends: truncation_bootstraps" in result.stdout
    assert "Probably: a time limit is taken for an end" in result.stdout
    assert "1 failed, 1 skipped" in result.stdout


HANGING = """
import sys, time
import rlframe

@rlframe.register
class Stuck(rlframe.Estimator):
    "Waits until it is reported, and then Ctrl-C comes."

    def estimate(self, rollout, gamma):
        for _ in range(3000):
            if b"stuck.py" in sys.stderr.buffer.getvalue():
                raise KeyboardInterrupt
            time.sleep(0.01)
"""


def test_a_plugin_that_hangs_is_named_with_its_check_and_its_line(monkeypatch):
    monkeypatch.setattr("rlframe.cli.authoring.PATIENCE_SECONDS", 0.05)
    Path("stuck.py").write_text(HANGING)
    with own_registry():
        result = cli("check", "--plugin", "stuck.py")
    assert result.exit_code == 130
    assert re.search(
        r"the check shapes of estimator stuck is still running after .* s\n  .*stuck.py:1\d", result.stderr
    )
    assert re.search(r"interrupted in the check shapes of estimator stuck\n  .*stuck.py:12: raise", result.stderr)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["agnet"], "did you mean 'agent'?"),
        (["agent", "pop"], "unknown agent 'pop'"),
        (["estimator", "gae", "lam=95"], "lam: should be less than or equal to 1"),
        (["estimator", "gae", "lam"], "an override needs `=`"),
        (["estimator", "gae", "--only", "shape"], "did you mean 'shapes'?"),
        (["estimator", "gae", "--seed", "-1"], "cannot be negative"),
    ],
)
def test_bad_input_is_no_failed_check(arguments, message):
    result = cli("check", *arguments)
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.parametrize("words", ["agent q_learning --only resume", "logger tensorboard"])
def test_a_check_that_resumes_sees_no_change_of_code(words):
    result = python("-m", "rlframe", "check", *words.split())
    assert (result.returncode, "has changed" in result.stdout + result.stderr) == (0, False)
