"""Conformance checks for plugins, chosen by what each spec declares.

@pytest.mark.parametrize("check", rlframe.testing.checks("agent", "my_agent"), ids=str)
def test_it_conforms(check):
    check()
"""

from rlframe.testing.suite import Check, CheckResult, checks, outcomes
from rlframe.testing.verdict import CheckFailed

__all__ = ["Check", "CheckFailed", "CheckResult", "checks", "outcomes"]
