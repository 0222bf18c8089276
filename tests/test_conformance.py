"""Every built-in plugin passes the checks that a third party's is held to."""

from importlib import import_module
from importlib.util import find_spec

import pytest

import rlframe.testing
from rlframe.run.processes import reusing_workers
from rlframe.testing import updates
from sandbox import own_registry


@pytest.fixture(scope="module", autouse=True)
def with_workers_kept():
    with reusing_workers():
        yield


@pytest.fixture(autouse=True)
def with_few_audited_updates(monkeypatch):
    """To audit an update takes some twenty times as long as to replay it. test_diagnoses.py runs the full length."""
    monkeypatch.setattr(updates, "UPDATES", 16)


@pytest.mark.parametrize("check", rlframe.testing.checks(distribution="rlframe"), ids=str)
def test_conforms(check):
    if check.plugin == "envpool" and not find_spec("envpool"):
        pytest.skip("needs the envpool extra")
    assert check.judge() == ("passed", "")


@pytest.mark.parametrize("style", ["off_policy", "tabular"])
def test_the_other_styles_of_new_agent_conform(style):
    with own_registry():
        rlframe.register(import_module(f"rlframe.scaffold.templates.{style}.plugin").ExampleSpec, style)
        for check in rlframe.testing.checks("agent", style):
            check()
