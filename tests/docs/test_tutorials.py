from pathlib import Path

import pytest

from pages import files
from rlframe.wiring import registry
from runs import cli
from sandbox import own_registry


@pytest.mark.parametrize(
    "agent", [name for (kind, name), spec in registry.loadable("rlframe").items() if "estimator" in spec.model_fields]
)
def test_the_new_estimator_works_in_every_agent_that_has_a_critic(agent):
    Path("blend.py").write_text(files("tutorial-estimator.md")["blend.py"], encoding="utf-8")
    with own_registry():
        result = cli("check", "agent", agent, "estimator=blend", "--only", "runs", "--plugin", "blend.py")
    assert result.exit_code == (2 if agent == "reinforce" else 0), result.output
    assert agent != "reinforce" or "critic" in result.stderr


@pytest.mark.parametrize(("kind", "most"), [("estimator", 15), ("agent", 60)])
def test_a_new_plugin_is_short(kind, most):
    lengths = [len(code.splitlines()) - 1 for code in files(f"tutorial-{kind}.md").values()]
    assert 0 < max(lengths) <= most
