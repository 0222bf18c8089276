import os
import sys
from unittest.mock import patch

import pytest
from hypothesis import settings

from rlframe.wiring import registry

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # Tests run side by side.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime would report to Microsoft.


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    """Runs land under the test's own folder, and nothing is found through the working directory."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def forgetting_what_it_registers():
    """So that no test depends on which others its process has run."""
    with (
        patch.dict(registry._registered),
        patch.dict(registry._added),
        patch.dict(registry._sources),
        patch.object(sys, "path", list(sys.path)),
    ):
        yield
    registry._discover.cache_clear()
