import pytest

from rlframe.wiring import registry


@pytest.fixture
def plugins(monkeypatch):
    """Adds ``--plugin`` files for this test alone."""
    monkeypatch.setattr(registry, "_added", {})
    monkeypatch.setattr(registry, "_sources", {})
    yield registry.add_plugin
    registry._discover.cache_clear()


@pytest.fixture
def without_the_figure(monkeypatch):
    """It takes most of a tiny sweep's time, and test_report.py covers it."""
    monkeypatch.setattr("rlframe.study.report._figure", lambda sweep, env: "")
