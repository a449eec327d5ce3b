"""Every link of the READMEs and the manual leads to a file, and to a heading in it."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL]


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in link]


def leads_somewhere(page, link):
    file, _, anchor = link.partition("#")
    target = page.parent / file if file else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    assert [link for link in links(page) if not leads_somewhere(page, link)] == []


def test_a_broken_link_is_noticed(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# It's `here`\n```\n# code\n```\n[1](#its-here) [2](a.md#code) [3](b.md)")
    assert [leads_somewhere(page, link) for link in links(page)] == [True, False, False]


def test_the_index_lists_every_page():
    assert {page.name for page in MANUAL} - set(links(ROOT / "docs/README.md")) == {"README.md"}


def test_the_pages_that_the_source_names_exist():
    sources = (file.read_text(encoding="utf-8") for file in (ROOT / "runner").rglob("*.py"))
    named = {name for source in sources for name in re.findall(r"docs/([\w-]+\.md)", source)}
    assert named
    assert named <= {page.name for page in MANUAL}
