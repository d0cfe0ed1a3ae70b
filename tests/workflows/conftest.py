import pytest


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
