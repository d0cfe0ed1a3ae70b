import sys

import pytest

from tests.workflows import apps


@pytest.fixture(autouse=True)
def _nothing_is_trusted_yet(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "forethought.settings.consent.user_data_path", lambda *_, **__: tmp_path / "data" / "forethought"
    )
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("FORETHOUGHT_STORE", str(tmp_path / "store.sqlite"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_picture(monkeypatch):
    """Drawing takes most of a small search's time. The command's test draws."""
    monkeypatch.setattr("forethought.report.frontier.draw", lambda summary: {"svg": b"", "png": b""})


@pytest.fixture
def server(monkeypatch):
    """For the programs of `apps`. The next test's have the same names, so this one's are forgotten."""
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setattr(sys, "path", [*sys.path])
    server = apps.serve()
    yield server
    server.close()
    for name in ("app", "calls", "shop", "shop.calls"):
        sys.modules.pop(name, None)
