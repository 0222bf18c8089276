"""Every page of the manual does what it says. reader.py lists what cannot be run."""

from pathlib import Path

import pytest

import rlframe
from pages import PAGES, code_in, rows
from reader import reading, run_rlframe


@pytest.mark.parametrize("page", [page for page in PAGES if page != "tuning.md"])
def test_a_page_can_be_followed(page):
    with reading() as reader:
        reader.follow(page)


def test_the_search_with_optuna_prunes_trials_and_keeps_their_runs():
    with reading(shorten=False) as reader:
        study = reader.follow("tuning.md")["study"]
    best = Path("runs", "tuning", str(study.best_trial.number))
    assert rlframe.evaluate(best).mean_return == study.best_value
    assert {trial.state.name for trial in study.trials} == {"COMPLETE", "PRUNED"}
    for trial in study.trials:
        last = rlframe.resume(best.with_name(str(trial.number)), progress=False)
        assert last.steps == trial.last_step


def test_the_textbook_problems_have_the_start_values_shown():
    for name, *_, gamma, value in rows("textbook-problems.md", "Textbook problems"):
        run_rlframe(["solve", f"env=rlframe/{code_in(name)[0]}", f"gamma={gamma}"], f"...start value {value}\n")


PLUGIN = '# mine.py\nimport rlframe\nrlframe.register("mine")(type(rlframe.build("estimator", "td")))\n'


@pytest.mark.parametrize(
    ("language", "code", "message"),
    [
        ("sh", "rlframe train ppo-cartpole agent.epochs=0", "agent.epochs"),
        ("sh", "rlframe train ppo-cartpole agent.estimator=mine", "unknown estimator 'mine'"),
        ("sh", "rlframe evaluate RUN --film FILE", "no option --film"),
        ("sh", "python docs/examples/figures.py cliffs", "invalid choice"),
        ("sh", "pip install -e '.[mujoko]'", "does not exist"),
        ("sh", "make docs", "no test knows"),
        ("console", "$ rlframe list buffers\nbuffers:\n  hindsight\n", "but it prints"),
        ("python", "print(1 + 1)  # 3", "but it prints"),
        ("yaml", "agent: {name: ppo, n_steps: 5}", "unknown key"),
        ("ruby", "puts 1", "no test knows"),
    ],
)
def test_a_stale_block_fails(language, code, message):
    with reading() as reader:
        reader.block("python", PLUGIN)
        with pytest.raises((AssertionError, rlframe.InputError), match=message):
            reader.block(language, code)
