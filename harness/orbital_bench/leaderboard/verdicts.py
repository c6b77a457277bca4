"""What a verifier found on attacking an entry again. It is signed, so that it cannot be forged."""

from typing import Annotated, Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import Field

from orbital_bench.leaderboard.entry import BySeed, Costs
from orbital_bench.leaderboard.records import STEM, Digest, Name, Record, canonical
from orbital_bench.options import Options


class Verifier(Record):
    """Someone whose verdicts the maintainers accept."""

    name: Name
    public_key: Digest


class Verification(Options):
    """The entry with this digest claims no more than its checkpoints give, to within rounding."""

    entry_sha256: Digest
    found: dict[Name, BySeed] = Field(default_factory=dict)
    """The verifier's own outcomes where rounding made them worse, by subject and seed. The worse count."""
    costs: Costs | None = None
    """The verifier's own counts, if it had the tools. The larger count."""


class Breaks(Options):
    subject: Name
    checkpoint: Digest
    broken: str


class Challenge(Options):
    """Breaks that the judge accepted. They count against the checkpoints, in whichever entry."""

    credit: Name
    attack: Name
    breaks: tuple[Breaks, ...] = Field(min_length=1)


class Verdict(Record):
    verifier: Annotated[str, Field(pattern=f"^{STEM.pattern}$")]
    """The stem of a file in verifiers/."""
    conditions_sha256: Digest
    """Of the board's conditions: a trial broken under one threat may be robust under another."""
    verification: Verification | None
    challenge: Challenge | None
    signature: Annotated[str, Field(pattern=r"^[0-9a-f]{128}$")] = "0" * 128

    def signed(self, key: Ed25519PrivateKey) -> Self:
        return self.model_copy(update={"signature": key.sign(self._message()).hex()})

    def is_signed_by(self, verifier: Verifier) -> bool:
        try:
            key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(verifier.public_key))
            key.verify(bytes.fromhex(self.signature), self._message())
        except (InvalidSignature, ValueError):
            return False
        return True

    def _message(self) -> bytes:
        return canonical(self.model_dump(mode="json", exclude={"signature"}, exclude_unset=True))
