import pytest

from rlframe.wiring import registry


@pytest.fixture
def plugins(monkeypatch):
    """Adds ``--plugin`` files for this test alone."""
    monkeypatch.setattr(registry, "_added", {})
    monkeypatch.setattr(registry, "_sources", {})
    yield registry.add_plugin
    registry._discover.cache_clear()
