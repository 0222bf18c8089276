"""What the manual's sentences and tables name exists."""

import pkgutil
import re
import shlex
from contextlib import suppress

import pytest
import typer

import rlframe
from pages import PAGES, ROOT, code_in, inline, rows, spans, tokens
from rlframe.cli import app
from rlframe.study.grid import read_axes
from rlframe.wiring import registry
from rlframe.wiring.config import load_config

every_page = pytest.mark.parametrize("page", PAGES)


def links(page):
    targets = [token.attrs.get("href") or token.attrs.get("src") for token in inline(page)]
    return [target for target in targets if target and not target.startswith("https://")]


def anchors(page):
    headings = [
        text for token, text in zip(tokens(page), tokens(page)[1:], strict=False) if token.type == "heading_open"
    ]
    words = ["".join(child.content for child in heading.children) for heading in headings]
    return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in words}


@every_page
def test_links_lead_somewhere(page):
    for link in links(page):
        file, _, anchor = link.partition("#")
        path = PAGES[page].parent / file if file else PAGES[page]
        assert path.exists(), link
        assert not anchor or anchor in anchors(path.name), link


def test_the_readme_links_to_every_page():
    assert {f"docs/{page}" for page in PAGES if page != "README.md"} <= set(links("README.md"))


@every_page
def test_files_and_python_names_exist(page):
    groups = {f"rlframe.{registry.plural(kind)}" for kind in [*registry.kinds(), "preset"]}
    for span in spans(page):
        if re.fullmatch(r"(tests|docs|plugins|rlframe|\.ci)/[a-z_/.]*", span):
            assert (ROOT / span).exists(), span
        elif (name := re.match(r"rlframe(\.\w+)+", span)) and name[0] not in groups:
            pkgutil.resolve_name(name[0])


def fits_an_agent(overrides):
    """Of a sweep's values, the first is tried."""
    firsts = {key: values[0] for key, values in read_axes(overrides)}
    for entry in registry.entries("agent", "rlframe"):
        with suppress(rlframe.InputError):
            return load_config(rlframe.RunConfig, {"env": "CartPole-v1", "agent": entry.name}, firsts)
    return None


@every_page
def test_overrides_are_valid(page):
    keys = "|".join(set(rlframe.RunConfig.model_fields) - {"env"})
    for span in spans(page):
        if re.fullmatch(rf"(({keys})(\.\w+)*|env(\.\w+)+)=[^A-Z]+", span):
            assert fits_an_agent(shlex.split(span)), span


def test_every_command_is_listed():
    listed = re.findall(r"`rlframe (\w+)", str(rows("usage.md", "Commands and Python calls")))
    assert set(listed) == set(typer.main.get_command(app).commands)


def test_every_key_of_a_config_is_listed():
    listed = {code_in(key)[0] for key, *_ in rows("configuration.md", "Keys")}
    fields = rlframe.RunConfig.model_fields
    assert listed == set(fields) - {"eval"} | {f"eval.{key}" for key in fields["eval"].annotation.model_fields}
