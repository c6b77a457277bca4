"""The files that `build` derives from the entries: the site, and the Markdown table that is committed."""

import hashlib
import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path

import jinja2

from orbital_bench.errors import InputError
from orbital_bench.generated import GeneratedFiles, shows
from orbital_bench.leaderboard import tables
from orbital_bench.leaderboard.entry_tables import entry_tables
from orbital_bench.leaderboard.folder import Folder
from orbital_bench.leaderboard.reproducing import needed_files, provenance, suite_text
from orbital_bench.leaderboard.standings import Standings, standings_of
from orbital_bench.leaderboard.terms import terms_of
from orbital_bench.report.formats import as_html, as_markdown, markdown_text

FILE_LIST, TABLE = "site/.built-by-orbital-bench", "LEADERBOARD.md"
HEADING = "`orbital-bench leaderboard build` computes this page from the entries."
WHERE = "Their files are in [entries/](entries/), and the [terms](#terms) are explained at the end."
STALE_SHOWN = 5


def build(folder: Folder) -> list[Standings]:
    boards = _standings(folder)
    if folder.problems:
        raise InputError("\n".join([*folder.problems, "Nothing was built."]))
    generated = _generated(folder)
    generated.replace(derived(boards), clearing=generated.prefixes)
    return boards


def problems(folder: Folder) -> list[str]:
    """All that `check` objects to. A checkout has no site, so the site is compared only once it is built."""
    boards = _standings(folder)
    twins = [
        f"{folder.entry_file(standings.name, row.name)} has the decoders of {row.twin}; remove one of the two"
        for standings in boards
        for row in standings.rows
        if row.twin
    ]
    if folder.problems or twins:
        return folder.problems + twins
    generated = _generated(folder)
    wanted = derived(boards, site=(folder.path / FILE_LIST).exists())
    stale = generated.differing(wanted) + sorted(set(generated.unchanged()) - wanted.keys())
    if not stale:
        return []
    named = ", ".join(stale[:STALE_SHOWN]) + ", …" * (len(stale) > STALE_SHOWN)
    return [f"{folder.path} is stale ({named}); run `orbital-bench leaderboard build`"]


def _standings(folder: Folder) -> list[Standings]:
    if not (boards := standings_of(folder)) and not folder.problems:
        raise InputError(
            f"{folder.path.absolute()} holds no board; name the leaderboard's folder with --dir, "
            "or open a board with `orbital-bench leaderboard add RUN`"
        )
    return boards


def derived(boards: Sequence[Standings], *, site: bool = True) -> dict[str, bytes]:
    """Each file's content, by its path within the folder."""
    parts = map(as_markdown, [*map(tables.ranking, boards), tables.reported()])
    terms = (f"- **{term}:** {markdown_text(meaning)}" for term, meaning in terms_of(boards).items())
    lines = [f"# Leaderboard\n\n{HEADING}\n{WHERE}\n", *parts, "## Terms\n", *terms, ""]
    files = {TABLE: _with_checksum("\n".join(lines))}
    return files | {f"site/{name}": text.encode() for name, text in (_pages(boards) if site else ())}


def _pages(boards: Sequence[Standings]) -> Iterator[tuple[str, str]]:
    from orbital_bench.leaderboard import plot  # matplotlib is slow to import

    package = Path(__file__).parents[1]
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader([package / "leaderboard/pages", package / "report"]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.globals.update(
        tables=tables,
        entry_tables=entry_tables,
        plot=plot,
        as_html=as_html,
        terms_of=terms_of,
        provenance=provenance,
    )
    yield "style.css", templates.get_template("site.css").render()
    yield "site.js", templates.get_template("site.js").render()
    yield "index.html", templates.get_template("index.html.jinja").render(boards=boards)
    page = templates.get_template("entry.html.jinja")
    for standings in boards:
        yield f"{standings.name}/ranking.csv", tables.ranking_csv(standings)
        for row in standings.rows:
            stem, suite = f"{standings.name}/{row.name}", suite_text(row.entry, standings.board)
            yield (
                f"{stem}.html",
                page.render(
                    standings=standings, row=row, has_suite=bool(suite), needs_files=needed_files(row.entry)
                ),
            )
            yield f"{stem}.json", row.entry.text()
            if suite:
                yield f"{stem}.yaml", suite


def _with_checksum(text: str) -> bytes:
    return f"{text}\n<!-- checksum {hashlib.sha256(text.encode()).hexdigest()[:16]} -->\n".encode()


def _generated(folder: Folder) -> GeneratedFiles:
    recognised = partial(_recognised, folder.path)
    # Through a link, a submission could make `build` write outside the folder.
    return GeneratedFiles(folder.path, FILE_LIST, ("site/", TABLE), recognised, follow_links=False)


def _recognised(folder: Path, listed: Collection[str]) -> Iterator[str]:
    """Files that `build` wrote, although the list does not say so."""
    if shows(folder / TABLE, HEADING.encode()):
        # Git brings the table without the list. Its checksum tells a pulled table from an edited one.
        text = (folder / TABLE).read_text(encoding="utf-8", errors="replace")
        if TABLE not in listed or text.encode() == _with_checksum(text.rpartition("\n<!--")[0]):
            yield TABLE
    # Release 0.1.0 left a marker file where the list now is, so its site is known by how each file starts.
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
