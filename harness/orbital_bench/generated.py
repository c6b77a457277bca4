"""Files that we generate in a folder that may also hold the user's: a run's results, a leaderboard's site.

A list in the folder gives the digest of each file that we wrote. Only a file that still matches it is ever
replaced or removed, so one that the user has edited is theirs.
"""

import hashlib
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath, PureWindowsPath

from pydantic import BaseModel, ValidationError

from orbital_bench.errors import InputError, refuse_newer
from orbital_bench.files import PARTIAL_SUFFIX

FORMAT = 1
NAMES_SHOWN = 5


class Listing(BaseModel):
    orbital_bench_files: int = FORMAT
    files: dict[str, str] = {}
    """Each file's digest, by its path within the folder."""
    next: dict[str, str] | None = None
    """What `files` will be after a replacement that is under way."""
    ready: bool = False
    """Whether all drafts of that replacement are written. After a kill it is completed if so, else undone."""


@dataclass(frozen=True)
class GeneratedFiles:
    root: Path
    list_name: str
    prefixes: tuple[str, ...]
    """The path of each of the files starts with one of these."""
    recognised: Callable[[Collection[str]], Iterable[str]]
    """Given the names on the list, further files that are known to be ours. Release 0.1.0 kept no list."""
    follow_links: bool = True
    """Whether to write into folders that are symbolic links. A linked file is never replaced."""

    def written(self) -> dict[str, str]:
        """The digest of each file as we left it."""
        listed = self._listing().files
        known = filter(self._covers, self.recognised(listed))
        return listed | {name: digest for name in known if (digest := self._digest(name))}

    def unchanged(self) -> list[str]:
        return [name for name, digest in self.written().items() if self._digest(name) == digest]

    def differing(self, files: Mapping[str, bytes]) -> list[str]:
        """The names of those that the folder lacks, or holds with other content."""
        return [name for name, content in files.items() if self._digest(name) != _digest(content)]

    def refuse_foreign(self, names: Iterable[str]) -> None:
        """Refuse if writing these files would cost the user one of theirs."""
        written, found = self.written(), dict[Path, str]()
        for name in names:
            if obstacle := self._obstacle(name, written.get(name)):
                edited = name in written and self._digest(name)
                cause = "has been edited" if edited else "was not written by orbital-bench"
                found[obstacle] = f"{obstacle} {cause}"
        if lines := list(found.values()):
            more = f"; and {len(lines) - NAMES_SHOWN} more" * (len(lines) > NAMES_SHOWN)
            raise InputError(
                f"{'; '.join(lines[:NAMES_SHOWN])}{more}. Nothing was overwritten: "
                f"rename or delete {'it' if len(lines) == 1 else 'them'}, and give the command again"
            )

    def replace(self, files: Mapping[str, bytes], clearing: tuple[str, ...] = ()) -> None:
        """Write all of `files` or none, and remove our others whose paths start with one of `clearing`."""
        self.finish()
        written = self.written()
        digests = {name: _digest(content) for name, content in files.items()}
        changed = self.differing(files)
        self.refuse_foreign(changed)
        kept = {name: digest for name, digest in written.items() if not name.startswith(clearing)}
        planned = Listing(files=written, next=dict(sorted((kept | digests).items())))
        if not changed and planned.next == self._listing().files:
            return
        try:
            self._record(planned)
            for name in changed:
                self._write_draft(name, files[name])
            self._record(planned.model_copy(update={"ready": True}))
        finally:
            self.finish()

    def interrupted(self) -> bool:
        """Whether the folder may hold some files from before a replacement and some from after it."""
        return self._listing().ready

    def finish(self) -> None:
        """Complete or undo the replacement under way, which may be that of a process that was killed."""
        listing = self._listing()
        if listing.next is None:
            self._draft(self.list_name).unlink(missing_ok=True)
            return
        for name in listing.next:
            if self._blocked_folder(name) or not (draft := self._draft(name)).is_file():
                continue
            if listing.ready and not self._obstacle(name, listing.files.get(name)):
                draft.replace(self.root / name)
            else:
                draft.unlink()
        for name in sorted(listing.files.keys() - listing.next.keys()) if listing.ready else ():
            if self._digest(name) == listing.files[name]:
                (self.root / name).unlink()
            # A folder at the top stays, since a batch job may expect to write its log there.
            remove_empty(self.root / folder for folder in PurePosixPath(name).parents[:-2])
        self._record(Listing(files=listing.next if listing.ready else listing.files))

    def _listing(self) -> Listing:
        path = self.root / self.list_name
        try:
            listing = Listing.model_validate_json(path.read_bytes())
        except (FileNotFoundError, NotADirectoryError, ValidationError):
            return Listing()
        refuse_newer(path, listing.orbital_bench_files, FORMAT)
        if not all(map(self._covers, [*listing.files, *(listing.next or ())])):
            raise InputError(f"{path} lists a file that orbital-bench does not write; delete the list")
        return listing

    def _record(self, listing: Listing) -> None:
        text = listing.model_dump_json(indent=1, exclude_none=True) + "\n"
        self._write_draft(self.list_name, text.encode()).replace(self.root / self.list_name)

    def _covers(self, name: str) -> bool:
        # PureWindowsPath splits at both kinds of slash, so it finds `..` in either spelling.
        return name.startswith(self.prefixes) and ".." not in PureWindowsPath(name).parts

    def _draft(self, name: str) -> Path:
        path = self.root / name
        return path.with_name(f".{path.name}.orbital-bench{PARTIAL_SUFFIX}")

    def _write_draft(self, name: str, content: bytes) -> Path:
        draft = self._draft(name)
        draft.parent.mkdir(parents=True, exist_ok=True)
        draft.unlink(missing_ok=True)
        draft.write_bytes(content)
        return draft

    def _digest(self, name: str) -> str | None:
        """None unless a plain file is there."""
        path = self.root / name
        plain = path.is_file() and not path.is_symlink() and not self._blocked_folder(name)
        return _digest(path.read_bytes()) if plain else None

    def _obstacle(self, name: str, ours: str | None) -> Path | None:
        """The user's file or folder that is in the way of writing `name`, whose listed digest is `ours`."""
        path = self.root / name
        taken = _present(path) and (ours is None or self._digest(name) != ours)
        return self._blocked_folder(name) or (path if taken else None)

    def _blocked_folder(self, name: str) -> Path | None:
        for folder in (self.root / parent for parent in PurePosixPath(name).parents[:-1]):
            if (_present(folder) and not folder.is_dir()) or (folder.is_symlink() and not self.follow_links):
                return folder
        return None


def shows(path: Path, sign: bytes) -> bool:
    """Whether the file exists and has `sign`, a piece of text that we write, near its start."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return sign in file.read(1024)


def remove_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


def _present(path: Path) -> bool:
    return path.is_symlink() or path.exists()


def _digest(content: bytes) -> str:
    # Git may have checked the file out with Windows line ends.
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()
