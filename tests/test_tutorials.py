"""The code and the commands of the tutorials run as they are written."""

import re
import shlex
import sys
from pathlib import Path

import pytest

from rlframe.wiring import registry
from runs import cli
from sandbox import own_registry

DOCS = Path(__file__).parents[1] / "docs"
SHORTER = {
    "train": ["steps=1100", "eval.episodes=1"],
    "resume": ["steps=1200"],
    "check agent": ["--only", "value", "--only", "fast_equals_eager"],
}


def blocks(kind):
    text = (DOCS / f"tutorial-{kind}.md").read_text(encoding="utf-8")
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def files(kind):
    return {found[1]: code for _, code in blocks(kind) if (found := re.match(r"# (\w+\.py)\n", code))}


@pytest.mark.parametrize("kind", ["estimator", "agent", "buffer", "solver"])
def test_the_tutorial_runs(kind):
    for name, code in files(kind).items():
        Path(name).write_text(code, encoding="utf-8")
    commands = [shlex.split(line) for language, code in blocks(kind) if language == "sh" for line in code.splitlines()]
    assert {"check", "train"} <= {command[1] for command in commands}
    with own_registry():
        sys.path.insert(0, str(Path.cwd()))
        for _, *arguments in commands:
            result = cli(*arguments, *SHORTER.get(" ".join(arguments[:2]), SHORTER.get(arguments[0], ())))
            assert result.exit_code == 0, result.output
            assert "eagerly" not in result.output
        for language, code in blocks(kind):
            if language == "python" and code not in files(kind).values():
                exec(code, {"__name__": "tutorial"})


@pytest.mark.parametrize(
    "agent", [name for (kind, name), spec in registry.loadable("rlframe").items() if "estimator" in spec.model_fields]
)
def test_the_new_estimator_works_in_every_agent_that_has_a_critic(agent):
    Path("blend.py").write_text(files("estimator")["blend.py"], encoding="utf-8")
    with own_registry():
        result = cli("check", "agent", agent, "estimator=blend", "--only", "runs", "--plugin", "blend.py")
    assert result.exit_code == (2 if agent == "reinforce" else 0), result.output
    assert agent != "reinforce" or "critic" in result.stderr


@pytest.mark.parametrize(("kind", "most"), [("estimator", 15), ("agent", 60)])
def test_a_new_plugin_is_short(kind, most):
    lengths = [len(code.splitlines()) - 1 for code in files(kind).values()]
    assert 0 < max(lengths) <= most
