"""A verifier's private key, and the verdicts written with it."""

import os
from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)
from filelock import FileLock

from orbital_bench.errors import InputError
from orbital_bench.files import replacing
from orbital_bench.leaderboard.board import Board
from orbital_bench.leaderboard.folder import Folder
from orbital_bench.leaderboard.records import FORMAT, digest, stem_for
from orbital_bench.leaderboard.verdicts import Challenge, Verdict, Verification, Verifier


@dataclass(frozen=True)
class Signer:
    folder: Folder
    verifier: Verifier
    key: Ed25519PrivateKey

    @classmethod
    def named(cls, name: str, key_file: Path, folder: Folder) -> "Signer":
        """Makes the key if there is none yet."""
        if key_file.resolve().is_relative_to(folder.path.resolve()):
            raise InputError(f"{key_file} would be published with the leaderboard; keep the key elsewhere")
        key = _private_key(key_file)
        content = {"format": FORMAT, "name": name, "public_key": key.public_key().public_bytes_raw().hex()}
        verifier, listed = Verifier.of(content, "--sign"), folder.verifier_file(stem_for(name))
        if listed.exists() and Verifier.read(listed).public_key != verifier.public_key:
            raise InputError(f"{listed} lists another key than {key_file}; give that --key, or another name")
        return cls(folder, verifier, key)

    def record(
        self, board_name: str, board: Board, entry_name: str, finding: Verification | Challenge
    ) -> Path:
        stem = stem_for(self.verifier.name)
        verdict = Verdict(
            format=FORMAT,
            verifier=stem,
            conditions_sha256=digest(board.conditions),
            verification=finding if isinstance(finding, Verification) else None,
            challenge=finding if isinstance(finding, Challenge) else None,
        ).signed(self.key)
        path = self.folder.verdict_file(board_name, f"{entry_name[:80]}-{digest(verdict)[:8]}")
        self.verifier.write(self.folder.verifier_file(stem))
        verdict.write(path)
        return path


def _make_key(path: Path) -> None:
    pem = Ed25519PrivateKey.generate().private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    path.parent.mkdir(parents=True, exist_ok=True)
    # Of two commands that both found no key, the second must not replace the one that the first signs with.
    with FileLock(f"{path}.lock"):
        if not path.exists():
            with replacing(path) as draft:
                draft.touch(mode=0o600)
                draft.write_bytes(pem)


def _private_key(path: Path) -> Ed25519PrivateKey:
    if not os.path.lexists(path):
        _make_key(path)
    try:
        key = load_pem_private_key(path.read_bytes(), None)
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise InputError(f"{path} is not a plain Ed25519 key in PEM; name a new file, and one is made there")
    return key
