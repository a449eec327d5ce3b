from contextlib import nullcontext

import pytest
from rich.cells import cell_len

from report.browser import CHROMIUM, Browser
from report.samples import shardcase


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    """These tests may themselves run on GitHub, or with colors forced."""
    for name in ("GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY", "GITHUB_WORKSPACE", "COLUMNS"):
        monkeypatch.delenv(name, raising=False)
    for name in ("FORCE_COLOR", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def explain(session, tmp_path, monkeypatch):
    monkeypatch.setattr("shardcase.cli.explain.Session", lambda options: nullcontext(session))
    monkeypatch.chdir(tmp_path)

    def run(text, *options, status=0, id="case.yaml"):
        (tmp_path / "case.yaml").write_text(text, encoding="utf-8")
        result = shardcase("explain", id, *options)
        assert result.exit_code == status, result.output
        if status != 2:
            assert max(map(cell_len, result.output.splitlines())) <= 80
        return result.output

    return run


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    if CHROMIUM is None:
        pytest.skip("needs chromium on PATH")
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture
def page(browser):
    """Whatever a test does, the page must throw nothing and fetch nothing."""
    browser.resize(1280, 800)
    yield browser
    browser.run("0")
    assert browser.seen("Runtime.exceptionThrown") == []
    urls = [event["request"]["url"] for event in browser.seen("Network.requestWillBeSent")]
    assert len([url for url in urls if not url.startswith("data:")]) == 1
