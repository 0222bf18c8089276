"""Every built-in plugin passes the checks that a third party's is held to."""

from importlib import import_module

import pytest

import rlframe.testing
from sandbox import own_registry


@pytest.mark.parametrize("check", rlframe.testing.checks(distribution="rlframe"), ids=str)
def test_conforms(check):
    check()


@pytest.mark.parametrize("style", ["off_policy", "tabular"])
def test_the_other_styles_of_new_agent_conform(style):
    with own_registry():
        rlframe.register(import_module(f"rlframe.scaffold.templates.{style}.plugin").ExampleSpec, style)
        for check in rlframe.testing.checks("agent", style):
            check()
