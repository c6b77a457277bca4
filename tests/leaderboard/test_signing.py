import os
from pathlib import Path

from orbital_bench.leaderboard.folder import Folder
from orbital_bench.leaderboard.signing import Signer
from tests.kills import kills, restore


def test_a_kill_while_the_key_is_made_leaves_a_whole_key_or_none(folder, tmp_path):
    root = restore({}, tmp_path / "settings")
    with kills(root) as states:
        Signer.named("Me", root / "key.pem", Folder(folder))
    assert any(b"" in state.values() for state in states)
    for number, state in enumerate(states):
        assert state.get("key.pem") in (None, states[-1]["key.pem"])
        Signer.named("Me", restore(state, tmp_path / str(number)) / "key.pem", Folder(folder))


def test_the_key_is_private_before_it_is_written(folder, tmp_path, monkeypatch):
    modes, write = [], Path.write_bytes

    def watched(path, content):
        modes.append(path.stat().st_mode & 0o777)
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", watched)
    Signer.named("Me", tmp_path / "key.pem", Folder(folder))
    assert modes == [0o600] == [(tmp_path / "key.pem").stat().st_mode & 0o777]


def test_a_key_that_another_command_has_just_made_is_kept(folder, tmp_path, monkeypatch):
    first = Signer.named("Me", tmp_path / "key.pem", Folder(folder))
    monkeypatch.setattr(os.path, "lexists", lambda path: False)
    assert Signer.named("Me", tmp_path / "key.pem", Folder(folder)).verifier == first.verifier
