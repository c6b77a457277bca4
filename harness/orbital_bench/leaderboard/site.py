"""The files that `build` derives from the entries: the site and the Markdown table."""

from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path

import jinja2

from orbital_bench.errors import InputError
from orbital_bench.files import write_text
from orbital_bench.leaderboard import plot, tables
from orbital_bench.leaderboard.folder import Folder
from orbital_bench.leaderboard.reported import reported
from orbital_bench.leaderboard.standings import Standings, standings_of
from orbital_bench.report.formats import as_csv, as_html, as_markdown

MARK = "site/.built-by-orbital-bench"
"""A site/ without it is somebody else's, and is left alone."""
STALE_SHOWN = 5


def build(folder: Folder) -> list[Standings]:
    boards = standings_of(folder)
    if folder.problems:
        raise InputError("\n".join([*folder.problems, "Nothing was built."]))
    present = _site_files(folder)
    if present and folder.path / MARK not in present:
        raise InputError(
            f"{folder.path / 'site'} is not a leaderboard's site; move it, or choose another --dir"
        )
    for name, text in derived(boards):
        (folder.path / name).parent.mkdir(parents=True, exist_ok=True)
        write_text(folder.path / name, text)
        present.discard(folder.path / name)
    for path in present:
        path.unlink()
    return boards


def problems(folder: Folder) -> list[str]:
    """All that `check` objects to."""
    if not folder.path.is_dir():
        raise InputError(f"{folder.path} is not a folder; name the leaderboard with --dir")
    boards = standings_of(folder)
    if folder.problems:
        return folder.problems
    present, stale = _site_files(folder), []
    for name, text in derived(boards):
        present.discard(path := folder.path / name)
        if not _holds(path, text):
            stale.append(name)
    stale += sorted(path.relative_to(folder.path).as_posix() for path in present)
    if not stale:
        return []
    named = ", ".join(stale[:STALE_SHOWN]) + ", …" * (len(stale) > STALE_SHOWN)
    return [f"{folder.path} is stale ({named}); run `orbital-bench leaderboard build`"]


def derived(boards: Sequence[Standings]) -> Iterator[tuple[str, str]]:
    """Each file's path within the folder, and its text."""
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("orbital_bench.leaderboard", "pages"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    pages.globals.update(tables=tables, plot=plot, as_html=as_html)
    rankings, paper = [tables.ranking(one) for one in boards], reported()
    yield MARK, "`orbital-bench leaderboard build` replaces everything in this folder.\n"
    yield (
        "site/style.css",
        _packaged("report", "base.css") + "\n" + _packaged("leaderboard.pages", "site.css"),
    )
    yield "site/site.js", _packaged("leaderboard.pages", "site.js")
    index = pages.get_template("index.html.jinja")
    yield "site/index.html", index.render(boards=list(zip(boards, rankings, strict=True)), paper=paper)
    page = pages.get_template("entry.html.jinja")
    for standings, ranking in zip(boards, rankings, strict=True):
        yield f"site/{standings.name}/ranking.csv", as_csv(ranking).replace("\r\n", "\n")
        for row in standings.rows:
            yield f"site/{standings.name}/{row.name}.html", page.render(standings=standings, row=row)
    heading = "# Leaderboard\n\n`orbital-bench leaderboard build` computes this page from the entries.\n"
    yield "LEADERBOARD.md", "\n".join([heading, *map(as_markdown, [*rankings, paper])])


def _site_files(folder: Folder) -> set[Path]:
    return set(filter(Path.is_file, (folder.path / "site").rglob("*")))


def _holds(path: Path, text: str) -> bool:
    # Git may have checked the file out with Windows line ends, which at most doubles it.
    if not path.is_file() or path.stat().st_size > 2 * len(text.encode()):
        return False
    return path.read_text(encoding="utf-8", errors="replace") == text


def _packaged(package: str, name: str) -> str:
    return (files(f"orbital_bench.{package}") / name).read_text(encoding="utf-8")
