import json
import os
import subprocess
import sys
from pathlib import Path

from runs import python

ROOT = Path(__file__).parents[1]


def test_a_built_wheel_trains_from_another_folder():
    built = python("-m", "pip", "install", "--no-deps", "--no-index", "--no-build-isolation", "--target", "site", ROOT)
    assert built.returncode == 0, built.stderr
    script = (
        "import json, rlframe, rlframe_plugins; run = rlframe.train('ppo-cartpole', ['steps=256', 'eval.episodes=1']);"
        "print(json.dumps([rlframe.__file__, rlframe_plugins.__file__, run.steps]))"
    )
    environment = os.environ | {"PYTHONPATH": str(Path("site").absolute())}
    output = subprocess.run([sys.executable, "-c", script], env=environment, stdout=subprocess.PIPE, check=True).stdout
    *packages, steps = json.loads(output)
    assert steps == 256
    for package in map(Path, packages):
        assert package.is_relative_to(Path("site").absolute())
        assert package.with_name("py.typed").exists()
