"""Every built-in plugin passes the checks that a third party's is held to."""

import pytest

import rlframe.testing


@pytest.mark.parametrize("check", rlframe.testing.checks(distribution="rlframe"), ids=str)
def test_conforms(check):
    check()
