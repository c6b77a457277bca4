"""Where things lie in a leaderboard's folder, and whether they agree with each other."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from orbital_bench.errors import InputError
from orbital_bench.leaderboard.board import Board
from orbital_bench.leaderboard.entry import Entry
from orbital_bench.leaderboard.packing import unpack_bits
from orbital_bench.leaderboard.records import STEM, digest
from orbital_bench.leaderboard.verdicts import Verdict, Verifier
from orbital_bench.options import suggestion

MOST_FILES = 50_000
MISFITS_SHOWN = 3


@dataclass
class Folder:
    """Reading skips a faulty file and notes it in `problems`, so that one pass reports them all."""

    path: Path
    problems: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"--dir {self.path} is not a folder")
        for top in ("boards", "entries", "verdicts", "verifiers", "site", "LEADERBOARD.md"):
            # site/ may hold the user's own links. `build` checks only the paths that it writes there.
            inside = () if top == "site" else (self.path / top).rglob("*")
            paths = [self.path / top, *islice(inside, MOST_FILES + 1)]
            # Through a link, a submission could make a command read or write outside the folder.
            if link := next(filter(Path.is_symlink, paths), None):
                raise InputError(f"{link} is a link, which a leaderboard may not hold; remove it")
            if len(paths) > MOST_FILES + 1:
                raise InputError(f"{self.path / top} holds more than the limit of {MOST_FILES:,} files")

    def board_file(self, board: str) -> Path:
        return self.path / "boards" / f"{board}.json"

    def entry_file(self, board: str, entry: str) -> Path:
        return self.path / "entries" / board / f"{entry}.json"

    def verdict_file(self, board: str, verdict: str) -> Path:
        return self.path / "verdicts" / board / f"{verdict}.json"

    def verifier_file(self, verifier: str) -> Path:
        return self.path / "verifiers" / f"{verifier}.json"

    def boards(self) -> dict[str, Board]:
        boards, paths = {}, self._files("boards")
        for path in paths:
            with self._noting():
                boards[path.stem] = Board.read(path)
        for path in self._visible("entries") + self._visible("verdicts"):
            if not path.is_dir() or self.board_file(path.name) not in paths:
                self.problems.append(f"{path} is not the folder of a board in boards/; move or remove it")
        return boards

    def entries(self, name: str, board: Board) -> Iterator[tuple[str, Entry]]:
        if board.baseline and self.entry_file(name, board.baseline) not in self._visible("entries", name):
            file = self.board_file(name)
            self.problems.append(f"{file}: its baseline {board.baseline} is no entry; name another")
        for path in self._files("entries", name):
            with self._noting():
                yield path.stem, _fitting(path, board)

    def verdicts(self, name: str, board: Board) -> Iterator[tuple[Verdict, Verifier]]:
        for path in self._files("verdicts", name):
            with self._noting():
                verdict = Verdict.read(path)
                listed = self.verifier_file(verdict.verifier)
                if not listed.exists() or not verdict.is_signed_by(verifier := Verifier.read(listed)):
                    raise InputError(f"{path}: it is not signed by a key in verifiers/; remove it")
                if verdict.conditions_sha256 != digest(board.conditions):
                    raise InputError(
                        f"{path}: it was given under other conditions than the board's; remove it"
                    )
                try:
                    for one in verdict.challenge.breaks if verdict.challenge else ():
                        unpack_bits(one.broken, board.conditions.labels[one.subject].trials)
                    for subject, by_seed in (
                        verdict.verification.found if verdict.verification else {}
                    ).items():
                        for result in by_seed.values():
                            result.outcomes(board.conditions.labels_of(subject), board.conditions)
                except (KeyError, ValueError):
                    raise InputError(f"{path}: it is not about the board's trials; remove it") from None
                yield verdict, verifier

    def find(self, given: str) -> tuple[str, Board, str, Entry]:
        """An entry and its board, from its file's path, BOARD/ENTRY, or a name that only one board has."""
        paths = {f"{path.parent.name}/{path.stem}": path for path in self.path.glob("entries/*/*.json")}
        found = [
            name
            for name, path in sorted(paths.items())
            if given in (name, path.stem) or Path(given).resolve() == path.resolve()
        ]
        if not found:
            raise InputError(f"{self.path} has no entry '{given}'; {suggestion(given, sorted(paths))[:1000]}")
        if len(found) > 1:
            raise InputError(f"several boards have an entry '{given}'; choose from {', '.join(found)}")
        path = paths[found[0]]
        board = Board.read(self.board_file(path.parent.name))
        return path.parent.name, board, path.stem, _fitting(path, board)

    def _visible(self, *parts: str) -> list[Path]:
        return sorted(self.path.joinpath(*parts).glob("[!.]*"), key=lambda path: path.name)

    def _files(self, *parts: str) -> list[Path]:
        files = []
        for path in self._visible(*parts):
            if path.suffix == ".json" and STEM.fullmatch(path.stem):
                files.append(path)
            else:
                self.problems.append(
                    f"{str(path)!r}: only NAME.json belongs here, in a-z, 0-9 and hyphens; rename it"
                )
        return files

    @contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.problems.append(str(error))


def misfit(entry: Entry, board: Board) -> str:
    """The first few reasons why the entry does not belong on the board. Empty if it does."""
    return "; ".join(islice(entry.misfits(board), MISFITS_SHOWN))


def _fitting(path: Path, board: Board) -> Entry:
    entry = Entry.read(path)
    if reasons := misfit(entry, board):
        raise InputError(f"{path}: {reasons}. Run the board's suite, and add the run again")
    return entry
