"""The leaderboard's JSON files. Anyone may submit them, so they are small, versioned and only data."""

import hashlib
import json
import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError

from orbital_bench.errors import InputError, refuse_newer
from orbital_bench.files import write_text
from orbital_bench.options import Options, first_fault

FORMAT = 2
"""Format 2 added keys, all optional, so format 1 is read as it is and keeps its digests."""
MOST_BYTES, MOST_DEPTH = 2**21, 16
MOST_SUBJECTS, MOST_SEEDS, MOST_ATTACKS, MOST_TRIALS, MOST_CLASSES = 200, 20, 32, 50_000, 256
STEM = re.compile(r"[a-z0-9][a-z0-9-]{0,99}")
"""What a board, an entry or a verifier may be called on disk, and so in a URL."""


def _printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("it holds a line break or an invisible character")
    return text


Name = Annotated[str, Field(min_length=1, max_length=100), AfterValidator(_printable)]
Sentence = Annotated[str, Field(min_length=1, max_length=1000), AfterValidator(_printable)]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Spec = dict[Name, Any]
"""A plugin's name and options. Only `verify` and `challenge` hand one to the registry."""


class Record(Options):
    format: Literal[1, 2]

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.is_file():
            raise InputError(f"{path}: no such file")
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path}: it is larger than the limit of {MOST_BYTES // 2**20} MiB")
        try:
            content = json.loads(path.read_bytes(), object_pairs_hook=_each_key_once)
            _refuse_deep(content, MOST_DEPTH)
            canonical(content)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}: not valid JSON ({error}); restore it, or make it again") from error
        version = content.get("format") if isinstance(content, dict) else None
        if isinstance(version, int):
            refuse_newer(path, version, FORMAT)
        return cls.of(content, path)

    @classmethod
    def of(cls, content: Any, source: object) -> Self:
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            cause = "".join(c if c.isprintable() else "?" for c in first_fault(error)[:600])
            raise InputError(f"{source}: {cause}") from None

    def text(self) -> str:
        """Only what is set, as in `digest`, so that a copy keeps its signatures."""
        content = self.model_dump(mode="json", exclude_unset=True)
        return json.dumps(content, indent=1, ensure_ascii=False) + "\n"

    def write(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_text(path, self.text())


def digest(part: Options) -> str:
    """The SHA-256 of the values that a file sets. Its layout and later releases' defaults do not count."""
    return hashlib.sha256(canonical(part.model_dump(mode="json", exclude_unset=True))).hexdigest()


def canonical(content: Any) -> bytes:
    """Raises `ValueError` for what JSON readers disagree on: NaN, and halves of surrogate pairs."""
    return json.dumps(content, sort_keys=True, ensure_ascii=False, allow_nan=False).encode()


def checked_name(name: str, option: str) -> str:
    try:
        return TypeAdapter(Name).validate_python(name.strip())
    except ValidationError:
        raise InputError(f"{option}: a name has 1 to 100 printable characters") from None


def stem_for(name: str) -> str:
    """A file stem for a name. A long or unusual name gets a digest too, so that no two share a stem."""
    stem = re.sub(r"[^a-z0-9]+", "-", name.lower())[:80].strip("-")
    if stem and re.fullmatch(r"[A-Za-z0-9 ,.-]{1,80}", name):
        return stem
    return f"{stem}-{hashlib.sha256(ascii(name).encode()).hexdigest()[:6]}".lstrip("-")


def _each_key_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuse a repeated key: a reviewer could read one of its values while the site uses the other."""
    if len(content := dict(pairs)) < len(pairs):
        [(repeated, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {repeated[:100]!r} is repeated")
    return content


def _refuse_deep(content: Any, levels: int) -> None:
    if isinstance(content, dict | list):
        if not levels:
            raise ValueError(f"it is nested more than {MOST_DEPTH} deep")
        for part in content.values() if isinstance(content, dict) else content:
            _refuse_deep(part, levels - 1)
