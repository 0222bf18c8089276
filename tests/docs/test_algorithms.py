import ast
import re

import pytest

import rlframe
from pages import PAGES, ROOT, code_in, rows
from rlframe.wiring import registry
from rlframe.wiring.config import split_override

PAGE = "algorithms.md"
every_kind = pytest.mark.parametrize(
    "kind", ["agent", "estimator", "buffer", "solver", "model", "memory", "optimizer", "distribution"]
)


@every_kind
def test_the_table_has_every_plugin_and_no_other(kind):
    listed = [code_in(plugin)[0].split() for _, plugin, *_ in rows(PAGE, registry.plural(kind).title())]
    assert {name for name, *_ in listed} == {entry.name for entry in registry.entries(kind, "rlframe")}
    for name, *options in listed:
        rlframe.build(kind, {"name": name} | dict(map(split_override, options)))


@every_kind
def test_each_row_names_a_test_that_exists(kind):
    for *_, test in rows(PAGE, registry.plural(kind).title()):
        name, file = re.fullmatch(r"\[`(\w+)`\]\(\.\./(.*)\)", test).groups()
        module = ast.parse((ROOT / file).read_text(encoding="utf-8"))
        assert name in [node.name for node in module.body if isinstance(node, ast.FunctionDef)]


def test_docstrings_cite_papers_as_the_table_does():
    source = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("plugins/**/*.py"))
    cited = re.findall(r"([A-Z]\w+(?: et al\.)?, \d{4})(?:, arXiv:([\d.]+))?", source)
    assert cited
    for authors, number in cited:
        link = rf", \[[^]]*\]\(https://arxiv.org/abs/{number}\)" if number else ""
        assert re.search(authors + link, PAGES[PAGE].read_text(encoding="utf-8")), (authors, number)
