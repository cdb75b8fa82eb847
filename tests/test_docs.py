"""Holds the manual to the product."""

import re
from pathlib import Path

import pytest

from outlast.config import load_config, schema
from outlast.contracts.result import REASONS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "examples" / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language):
    return [
        pytest.param(block, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, block in enumerate(re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL))
    ]


@pytest.mark.parametrize("block", blocks("toml"))
def test_a_config_in_the_docs_is_valid(block, home):
    (home / "outlast.toml").write_text(block)
    assert "default" in load_config().agents


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_every_config_key_is_documented():
    manual = "".join(page.read_text() for page in PAGES)
    sections = [each for each in vars(schema).values() if hasattr(each, "model_fields")]
    keys = {key for section in sections for key in section.model_fields}
    assert not {key for key in keys if not re.search(rf"[`.\[]{key}\b|\b{key} =", manual)}


def test_every_reason_is_documented():
    page = (ROOT / "docs" / "failover.md").read_text()
    assert not {reason for reason in REASONS if f"`{reason}`" not in page}
