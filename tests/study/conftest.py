import pytest


@pytest.fixture
def without_the_figure(monkeypatch):
    """It takes most of a tiny sweep's time, and test_report.py covers it."""
    monkeypatch.setattr("rlframe.study.report._figure", lambda sweep, env: "")
