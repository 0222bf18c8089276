"""Plugins that exist for one test."""

import json
import sys
from contextlib import contextmanager
from unittest.mock import patch

from rlframe.wiring import registry
from runs import cli


def forget_discovery():
    for cached in registry.entry_points, registry._installed_hooks, registry._discover:
        cached.cache_clear()


@contextmanager
def own_registry():
    """Starts without what other tests registered. What is registered, added or put on the path is forgotten."""
    before = set(registry._added)
    with (
        patch.dict(registry._registered, clear=True),
        patch.dict(registry._added),
        patch.dict(registry._sources),
        patch.dict(registry._loaded),
        patch.object(sys, "path", list(sys.path)),
    ):
        registry._discover.cache_clear()
        try:
            yield
        finally:
            for module in set(registry._added) - before:
                del sys.modules[module]
            forget_discovery()


def cli_json(*arguments, exit_code=0):
    result = cli(*arguments, "--json")
    assert result.exit_code == exit_code, result.output
    return json.loads(result.stdout)
