import csv

import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

import rlframe
from runs import Crash, CrashAfter
from sweeps import WALK

CONFIG = WALK | {"steps": 400, "checkpoint_every": 200, "loggers": ["csv", "tensorboard"]}


@pytest.fixture
def resumed():
    with pytest.raises(Crash):
        rlframe.train(CONFIG, {"out": "crashed"}, hooks=[CrashAfter(350)])
    return rlframe.resume("crashed")


def test_the_table_has_each_episode_once_after_a_crash(resumed):
    text = (resumed.path / "evaluations.csv").read_text()
    assert text == (rlframe.train(CONFIG).path / "evaluations.csv").read_text()
    rows = list(csv.DictReader(text.splitlines()))
    assert [int(row["step"]) for row in rows] == [step for step in (100, 200, 300, 400) for _ in range(10)]
    assert [float(row["return"]) for row in rows[-10:]] == resumed.evaluation.returns


def test_tensorboard_shows_each_row_once_after_a_crash(resumed):
    events = EventAccumulator(str(resumed.path / "tensorboard"), tensor_size_guidance={"scalars": 0}).Reload()
    shown = events.Tensors("return")
    assert [event.step for event in shown] == [row["step"] for row in resumed.metrics]
    values = [make_ndarray(event.tensor_proto).item() for event in shown]
    assert values == pytest.approx([row["return"] for row in resumed.metrics])


def test_a_table_that_an_editor_saved_is_continued_or_refused_but_never_lost():
    run = rlframe.train(WALK | {"loggers": ["csv"]})
    path = run.path / "evaluations.csv"
    text = path.read_text()
    path.write_text(text.replace(",", ";"))
    with pytest.raises(rlframe.InputError, match=r"evaluations\.csv is not a table"):
        rlframe.resume(run, steps=300)
    assert path.read_text() == text.replace(",", ";")
    path.write_text(text + "\n", "utf-8-sig", newline="\r\n")
    rlframe.resume(run, steps=300)
    assert path.read_text().startswith(text + "300,0,")
