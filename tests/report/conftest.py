import pytest


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    """These tests may themselves run on GitHub, or with colors forced."""
    for name in ("GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY", "GITHUB_WORKSPACE", "COLUMNS"):
        monkeypatch.delenv(name, raising=False)
    for name in ("FORCE_COLOR", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)
