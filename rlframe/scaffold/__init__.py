"""Writes an installable package around a working plugin."""

import re
from pathlib import Path
from string import Template

from rlframe.errors import InputError, unknown
from rlframe.machine import user_path
from rlframe.wiring import registry

TEMPLATES = Path(__file__).with_name("templates")
STYLES = {
    "agent": ("on_policy", "off_policy", "tabular"),
    "estimator": ("estimator",),
    "buffer": ("buffer",),
    "solver": ("solver",),
}
"""For each kind, its folders of templates. The first is the default."""


def new_package(kind: str, name: str, style: str | None = None, folder: str | None = None) -> Path:
    """Write the distribution ``rlframe-NAME`` into a new or empty folder, by default ``./NAME``."""
    kind, name = registry.kind_named(kind), registry.canonical(name)
    if kind not in STYLES:
        raise InputError(f"there is no template for a {kind}; choose from {', '.join(STYLES)}")
    style = registry.canonical(style or STYLES[kind][0])
    if style not in STYLES[kind]:
        raise InputError(("--style", unknown(f"style of {kind}", style, STYLES[kind])))
    if not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name) or len(name) > 40 or name == "plugins":
        raise InputError(f"{name[:80]!r} cannot be the name; use up to 40 letters, digits and _, as in my_{kind}")
    if taken := [entry.distribution for entry in registry.entries(kind) if entry.name == name]:
        raise InputError(f"{taken[0]} already has the {kind} {name!r}; choose another name")
    root = user_path(folder or name)
    try:
        if root.exists() and any(root.iterdir()):
            raise InputError(f"{root} is not empty; choose another name, or another folder with --out")
        for path, text in _files(kind, name, style).items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write into {root}: {error.strerror}") from error
    return root


def _files(kind: str, name: str, style: str) -> dict[str, str]:
    """The Python templates are plain modules, so that they are linted and type-checked. Their classes get the name."""
    title, module = name.title().replace("_", ""), f"rlframe_{name}"
    words = {
        "kind": kind,
        "name": name,
        "module": module,
        "distribution": module.replace("_", "-"),
        "class": title + ("Spec" if kind in ("agent", "buffer") else kind.title()),
    }
    sources = {
        "pyproject.toml": "common/pyproject.toml.in",
        "README.md": "common/README.md.in",
        "tests/test_plugin.py": "common/test_plugin.py.in",
        "config.yaml": f"{style}/config.yaml.in",
    }
    files = {
        path: Template((TEMPLATES / source).read_text("utf-8")).substitute(words) for path, source in sources.items()
    }
    for source in (TEMPLATES / style).glob("*.py"):
        files[f"src/{module}/{source.name}"] = source.read_text("utf-8").replace("Example", title)
    return files | {f"src/{module}/__init__.py": ""}
