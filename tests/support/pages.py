"""The pages of the manual, parsed."""

import re
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


@cache
def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(PAGES[page].read_text(encoding="utf-8"))


def inline(page):
    return [child for token in tokens(page) for child in token.children or ()]


def blocks(page):
    """The line, language and text of each block of code."""
    found = [token for token in tokens(page) if token.type in ("fence", "code_block")]
    return [(token.map[0] + 1, token.info, token.content) for token in found]


def spans(page):
    """The code within sentences and tables."""
    return list(dict.fromkeys(token.content for token in inline(page) if token.type == "code_inline"))


def file_name(code):
    """The file that a block is, if its first line names one."""
    found = re.match(r"# (\w+\.\w+)\n", code)
    return found and found[1]


def files(page):
    return {name: code for *_, code in blocks(page) if (name := file_name(code))}


def rows(page, section):
    """The cells of each row in the tables under a heading, its subheadings included."""
    found, level, in_body = [], None, False
    for token, following in zip(tokens(page), tokens(page)[1:], strict=False):
        if token.type == "heading_open" and (level is None or token.tag <= level):
            level = token.tag if following.content == section else None
        in_body = {"tbody_open": True, "tbody_close": False}.get(token.type, in_body)
        if level and in_body and token.type == "tr_open":
            found.append([])
        elif level and token.type == "td_open":
            found[-1].append(following.content)
    assert found, f"{page} has no table under {section!r}"
    return found


def code_in(cell):
    return re.findall(r"`([^`]+)`", cell)
