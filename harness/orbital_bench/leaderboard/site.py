"""The files that `build` derives from the entries: the site and the Markdown table."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from importlib.resources import files
from pathlib import Path

import jinja2

from orbital_bench.errors import InputError
from orbital_bench.generated import GeneratedFiles, shows
from orbital_bench.leaderboard import plot, tables
from orbital_bench.leaderboard.folder import Folder
from orbital_bench.leaderboard.reported import reported
from orbital_bench.leaderboard.standings import Standings, standings_of
from orbital_bench.report.formats import as_csv, as_html, as_markdown

FILE_LIST, TABLE = "site/.built-by-orbital-bench", "LEADERBOARD.md"
HEADING = "`orbital-bench leaderboard build` computes this page from the entries."
STALE_SHOWN = 5


def build(folder: Folder) -> list[Standings]:
    boards = standings_of(folder)
    if folder.problems:
        raise InputError("\n".join([*folder.problems, "Nothing was built."]))
    generated = _generated(folder)
    generated.replace({name: text.encode() for name, text in derived(boards)}, clearing=generated.prefixes)
    return boards


def problems(folder: Folder) -> list[str]:
    """All that `check` objects to."""
    if not folder.path.is_dir():
        raise InputError(f"{folder.path} is not a folder; name the leaderboard with --dir")
    boards = standings_of(folder)
    if folder.problems:
        return folder.problems
    wanted = dict(derived(boards))
    stale = [name for name, text in wanted.items() if not _holds(folder.path / name, text)]
    stale += sorted(set(_generated(folder).unchanged()) - wanted.keys())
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
    yield TABLE, "\n".join([f"# Leaderboard\n\n{HEADING}\n", *map(as_markdown, [*rankings, paper])])


def _generated(folder: Folder) -> GeneratedFiles:
    recognised = partial(_recognised, folder.path)
    # Through a link, a submission could make `build` write outside the folder.
    return GeneratedFiles(folder.path, FILE_LIST, ("site/", TABLE), recognised, follow_links=False)


def _recognised(folder: Path, listed: Collection[str]) -> Iterator[str]:
    """The table, which may be checked out without the site, and the files of a site that has no list."""
    if TABLE not in listed and shows(folder / TABLE, HEADING.encode()):
        yield TABLE
    if listed or not (folder / FILE_LIST).exists():
        return
    signs = {
        "index.html": b"<title>orbital-bench leaderboard</title>",
        "style.css": b"/* What the report and the leaderboard share. */",
        "site.js": b"// Sorting and filtering.",
    }
    if shows(index := folder / "site/index.html", signs["index.html"]):
        for name in re.findall(r'href="([a-z0-9-]+/[a-z0-9-]+\.(?:html|csv))"', index.read_text("latin-1")):
            signs[name] = b"Rank,Entry," if name.endswith(".csv") else b'href="../style.css"'
    yield from (f"site/{name}" for name, sign in signs.items() if shows(folder / "site" / name, sign))


def _holds(path: Path, text: str) -> bool:
    # Git may have checked the file out with Windows line ends, which at most doubles it.
    if path.is_symlink() or not path.is_file() or path.stat().st_size > 2 * len(text.encode()):
        return False
    return path.read_text(encoding="utf-8", errors="replace") == text


def _packaged(package: str, name: str) -> str:
    return (files(f"orbital_bench.{package}") / name).read_text(encoding="utf-8")
