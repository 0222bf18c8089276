import json
from pathlib import Path

import pytest

import rlframe
from runs import cli
from sweeps import WALK, made_up


def drawn(*runs, **options):
    return [line.get_xydata().tolist() for line in rlframe.plot(*runs, **options).get_axes()[0].lines]


def test_a_run_is_drawn_while_it_trains():
    seen = []

    class Watch:
        @rlframe.hookimpl
        def rlframe_evaluation(self, training):
            seen.append(drawn(training.folder.path, metric="td_error"))

    points = [[row["step"], row["td_error"]] for row in rlframe.train(WALK, hooks=[Watch()], progress=False).metrics]
    assert seen == [[points[:2]], [points[:4]]]


def test_a_run_that_ended_keeps_its_value_and_a_running_one_does_not():
    for run in made_up({"a": [30.0, 300.0]}, rows=3).runs[1:]:
        lines = (run.path / "metrics.csv").read_text().splitlines(keepends=True)
        (run.path / "metrics.csv").write_text("".join(lines[:2]) + "200,2,10")
    assert drawn("made-up", metric="eval_return") == [[[100, 55], [200, 60], [300, 65]]]
    (run.path / "result.json").unlink()
    assert drawn("made-up", metric="eval_return") == [[[100, 55], [200, 20], [300, 30]]]


def test_smoothing_looks_only_back():
    (run,) = made_up({"a": [30.0]}, rows=3).runs
    assert drawn(run.path, metric="eval_return", x="seconds", smooth=2) == [[[1, 10], [2, 15], [3, 25]]]


def test_the_command_draws_sweeps_and_runs_together():
    sweep = made_up({"a": [1.0, 2.0], "b": [None]})
    result = cli("plot", sweep.path, sweep.runs[0].path, "-m", "loss", "--json")
    assert Path(json.loads(result.stdout)["file"]).read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["-m", "los"], "did you mean 'loss'"), (["--out", "a.txt"], ".png"), (["nowhere"], "holds no run")],
)
def test_bad_requests_are_refused(arguments, message):
    result = cli("plot", made_up({"a": [1.0]}).path, *arguments)
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_a_misspelt_run_is_not_blamed_on_the_picture():
    assert "nowhere holds no run" in cli("plot", "nowhere").stderr
