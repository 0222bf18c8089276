import re
from pathlib import Path

import rlframe

PAGE = Path(__file__).parents[2] / "docs" / "tuning.md"


def test_the_page_on_optuna_runs(without_the_figure):
    scope = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)), scope)
    study, result = scope["study"], scope["result"]
    best = Path("runs", "tuning", str(study.best_trial.number))
    assert rlframe.evaluate(best).mean_return == study.best_value
    assert {trial.state.name for trial in study.trials} == {"COMPLETE", "PRUNED"}
    for trial in study.trials:
        last = rlframe.resume(best.with_name(str(trial.number)), progress=False)
        assert last.steps == trial.last_step
    assert [len(variant.scores) for variant in result.variants] == [5, 5]
