from pathlib import Path

from runs import cli

PAGE = Path(__file__).parents[2] / "docs" / "reference.md"


def test_the_reference_page_is_current():
    generated = cli("reference", "--distribution", "rlframe").stdout
    assert "| `lam` | `0.95` | number, >= 0, <= 1 |" in generated
    assert PAGE.read_text(encoding="utf-8") == generated, "run: rlframe reference --distribution rlframe > " + str(PAGE)
