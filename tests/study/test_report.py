import base64
import csv
import json
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest

import rlframe
from runs import cli
from sweeps import made_up

LOW, HIGH = [10.0, 20, 30, 40, 50], [100.0, 200, 300, 400, 900]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = set(), []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text.append(data)


def table(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def test_the_command_gives_the_exact_figures():
    made_up({"td": LOW, "gae": HIGH})
    result = json.loads(cli("report", "made-up", "--threshold", 100, "--json").stdout)
    td, gae = result["variants"]
    assert (td["overrides"], td["iqm"], gae["iqm"]) == ({"agent.estimator": "td"}, 30, 300)
    assert (td["reached"], td["steps_to_threshold"], gae["reached"], gae["steps_to_threshold"]) == (0, None, 5, 400)
    assert [run["seconds_to_threshold"] for run in result["runs"][5:]] == [10, 5, 4, 3, 2]
    (pair,) = result["comparisons"]
    assert (pair["variants"], pair["probability"], pair["verdict"]) == ([1, 0], 1, "gae is better")
    assert [float(row["iqm"]) for row in table(Path("made-up/summary.csv"))] == [30, 300]
    assert {"gae is better", "seconds to 100", "4"} <= set(Page(Path(result["report"])).text)


def test_the_figure_shows_the_interquartile_mean_and_its_interval():
    sweep = made_up({"gae": HIGH * 2})
    evaluation = sweep.figure().get_axes()[1]
    assert evaluation.lines[0].get_ydata() == pytest.approx(range(30, 301, 30))
    x, y = evaluation.collections[0].get_paths()[0].vertices.T
    assert (y[x == 1000].min(), y[x == 1000].max()) == pytest.approx(sweep.variants[0].interval)


def test_with_few_seeds_the_runs_are_shown_in_place_of_an_interval():
    sweep = made_up({"gae": HIGH})
    _, evaluation, scores, areas = sweep.figure().get_axes()
    (runs,) = evaluation.collections
    assert [line[-1, 1] for line in runs.get_segments()] == HIGH
    assert (sweep.variants[0].interval, len(scores.patches), len(areas.patches)) == (None, 0, 0)
    assert "100 to 900" in str(sweep)
    assert "interval takes 10 seeds" in str(sweep)


@pytest.mark.parametrize(
    ("scores", "verdict"),
    [
        ({"a": LOW[:4], "b": HIGH[:4]}, "too few seeds to tell: it takes 5"),
        ({"a": LOW, "b": LOW}, "no clear difference"),
        ({"a": LOW, "b": [*HIGH, None]}, "no verdict: runs are missing"),
        ({"a": LOW, "b": HIGH, "c": [1.0, None]}, "b is better"),
        ({"a": LOW, "b": HIGH, "c": LOW, "d": LOW, "e": LOW}, "b is better"),
        ({"a": HIGH} | dict.fromkeys("bcdefgh", LOW), "too few seeds to tell: it takes 7"),
        ({"a": HIGH + HIGH[:2]} | dict.fromkeys("bcdefgh", LOW + LOW[:2]), "a is better"),
    ],
)
def test_a_verdict_needs_enough_evidence(scores, verdict):
    assert made_up(scores).comparisons[0].verdict == verdict


def test_variants_that_end_alike_are_told_apart_by_the_area_under_the_curve():
    for run in made_up({"td": [500.0] * 5, "gae": [500.0] * 5}).variants[1].runs:
        (run.path / "metrics.csv").write_text("step,eval_return\n100,100\n200,500\n1000,500\n")
    result = json.loads(cli("report", "made-up", "--json").stdout)
    assert [(one["iqm"], one["area"]) for one in result["variants"]] == [(500, 275), (500, 460)]
    assert result["comparisons"][0]["verdict"] == "no clear difference"
    assert result["area_comparisons"][0]["verdict"] == "gae is better"
    assert {"verdict on the area under the curve", "gae is better", "460"} <= set(Page(Path(result["report"])).text)


def test_a_curve_that_was_cut_off_has_no_area():
    run = made_up({"a": LOW, "b": HIGH}).runs[0]
    (run.path / "metrics.csv").write_text("step,eval_return\n100,1\n")
    sweep = rlframe.load_sweep("made-up")
    assert sweep.comparisons[0].verdict == "b is better"
    assert sweep.area_comparisons[0].verdict == "no verdict: runs are missing"


def test_envs_are_not_compared_with_each_other():
    sweep = made_up({"a": LOW, "b": HIGH, "c": HIGH}, envs=["Taxi-v4", "CartPole-v1", "Taxi-v4"])
    assert [(pair.one.label, pair.other.label) for pair in sweep.comparisons] == [("c", "a")]
    assert sweep.compare(*sweep.variants[:2]).verdict == "no verdict: the envs differ"


def test_all_envs_share_the_five_percent():
    scores = {f"{env}{name}": values for env in "wxyz" for name, values in enumerate([LOW, HIGH])}
    sweep = made_up(scores, envs=[name[0] for name in scores])
    assert {pair.verdict for pair in sweep.comparisons} == {"too few seeds to tell: it takes 6"}


def test_failures_and_few_seeds_are_stated_everywhere():
    sweep = made_up({"a": [1.0, None], "b": [None, None], "c": [2.0, 2.0]}, threshold=1)
    for text in str(sweep), " ".join(Page(sweep.write_report()).text):
        for words in "3 of 6 runs failed", "1 FAILED", "the simulator is gone", "Too few seeds to tell":
            assert words in text
        assert not re.search(r"\b(nan|inf|None)\b", text)
    assert [row["failed"] for row in table(sweep.path / "summary.csv")] == ["1", "2", "0"]
    assert [row["status"] for row in table(sweep.path / "runs.csv")][:2] == ["finished", "failed"]


def test_names_stay_text_and_the_report_loads_nothing():
    names = ["<script>alert(1)</script>", "=1+1", "$\\frac{$", "_[bold]\x1b[2J\n", "湖{style}", -1]
    sweep = made_up({name: [1.0] for name in names}, key="@<i>")
    page, html = Page(sweep.write_report()), sweep.report.read_text("utf-8")
    shown = [*names[:3], "_[bold]\\x1b[2J\\n", names[4]]
    assert not page.tags & {"script", "i", "link"}
    assert not re.search(r"https?:|url\(", html)
    drawn = set(ElementTree.fromstring(base64.b64decode(re.search(r'base64,([^"]*)', html)[1])).itertext())
    for name in shown:
        assert name in page.text
        assert name in drawn
        assert name in str(sweep)
    assert [row["'@<i>"] for row in table(sweep.path / "summary.csv")] == [shown[0], "'=1+1", *shown[2:], "-1"]


def test_a_plan_cannot_point_outside_its_folder():
    plan = made_up({"a": [1.0]}).path / "sweep.json"
    plan.write_text(plan.read_text().replace('"v0"', '"../v0"'))
    with pytest.raises(rlframe.InputError, match="is damaged"):
        rlframe.load_sweep("made-up")
