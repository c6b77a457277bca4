import pytest


@pytest.fixture(autouse=True)
def downloads(monkeypatch):
    """Every download fails before it reaches a socket. The list holds the addresses that were asked for."""
    import requests

    asked = []

    def refuse(self, request, **options):
        asked.append(request.url)
        raise requests.ConnectionError(f"no route to {request.url}")

    monkeypatch.setattr(requests.Session, "send", refuse)
    monkeypatch.setattr("pooch.core.time.sleep", lambda seconds: None)
    return asked


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty, read-only home, no MNE settings in the environment, and a closed standard input."""
    folder = tmp_path / "home"
    folder.mkdir(mode=0o500)
    monkeypatch.setenv("HOME", str(folder))
    for key in ("MNE_DATA", "MNE_DATASETS_BNCI_PATH", "MNE_DATASETS_EEGBCI_PATH"):
        monkeypatch.delenv(key, raising=False)
    monkeypatch.setattr("sys.stdin", None)
    return folder
