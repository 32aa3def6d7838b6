"""RIS, the format of reference managers: a column for each tag, and other columns as notes.

A cell has a line for each time that its tag occurs. A line that starts with a space continues the
one before.
"""

import html
import re
import string
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from fastmocu._extras import require
from fastmocu._tables.cells import folded, letters, text, tidy
from fastmocu._tables.decoding import Lines
from fastmocu._tables.records import Record

_TAGS = [a + b for a in string.ascii_uppercase for b in string.ascii_uppercase + string.digits]
_NOTE = "fastmocu: "
_NOTED = re.compile(
    rf"(?:<p>|<br ?/?>)?{_NOTE}(.+?) =(?!\S)(.*?)(?:</p>)?(?=\s*{_NOTE}|\s*$)", re.M
)
# The columns of databases' exports, by their letters, and the best first.
_USUAL = {
    "TI": "title articletitle titleprimary documenttitle",
    "AB": "abstract abstractnote",
    "AU": "authors author authorsprimary authorfullnames",
    "PY": "year publicationyear publishedyear pubyear",
    "DA": "date publicationdate datepublished",
    "T2": "journal journaltitle journalbook sourcetitle publicationtitle periodicalfull "
    "publication",
    "VL": "volume",
    "IS": "issue issuenumber number",
    "SP": "startpage pagestart firstpage pages",
    "EP": "endpage pageend otherpages",
    "SN": "issn issns issnisbn isbn",
    "DO": "doi",
    "UR": "url link plink externalurl",
    "KW": "keywords authorkeywords manualtags",
    "AN": "accessionnumber pmid pubmedid",
    "LA": "language languageoforiginaldocument",
    "PB": "publisher",
}
_PROSE = ("TI", "T1", "AB", "N2")  # of which a manager keeps only one
_LISTS = ("AU", "KW")  # which other formats part by semicolons


def _names() -> dict[str, str]:
    """Name each tag's column. One called 'label' would be taken for the user's own."""
    named = require("rispy", "tables").TAG_KEY_MAPPING
    own = {tag: tag for tag in _TAGS} | named | {"LB": "LB", "UK": "UK"}
    return {tag: name for tag, name in own.items() if tag != "ER"}


def read_records(lines: Lines) -> list[Record]:
    class Parser(require("rispy", "tables").RisParser):  # type: ignore[misc]
        def parse_line(self, line: str) -> tuple[str | None, str]:
            tag, content = super().parse_line(line)
            return tag, " " * (tag is None) + content

    names, kept = _names(), [line.lstrip("\ufeff") for line in lines() if line.strip()]
    parser = Parser(
        mapping=names, list_tags=set(names), delimiter_tags_mapping={}, skip_unknown_tags=True
    )
    records = parser.parse_lines(iter(kept))
    if not records or len(records) != sum(line.startswith("TY  -") for line in kept):
        raise ValueError("in RIS, each record starts with 'TY  - ' and ends with 'ER  - '")
    return list(map(_cells, records))


def _cells(record: Record) -> Record:
    cells = {k: v if isinstance(v, str) else "\n".join(v) for k, v in record.items()}
    noted = {}
    if _NOTE in (notes := cells.get("notes", "")):
        # A manager may give notes back as HTML, or joined into one.
        read = html.unescape if f"<p>{_NOTE}" in notes else str
        noted = {read(name): read(value).strip() for name, value in _NOTED.findall(notes)}
        cells["notes"] = "\n".join(filter(str.strip, _NOTED.sub("", notes).split("\n")))
    numbers = {name: cell for name, cell in noted.items() if re.fullmatch(r"row( \d+)?", name)}
    return numbers | {name: cell for name, cell in cells.items() if cell} | noted


def absent(records: list[Record], columns: Sequence[str]) -> list[str]:
    """List the columns of tags that no record has, unless that is all of them.

    RIS leaves out an empty field, so a short file lacks some that its database has.
    """
    unused = set(map(folded, _names().values())) - set(map(folded, set[str]().union(*records)))
    found = [name for name in columns if folded(name) in unused]
    return found if len(found) < len(columns) else []


def tags_of(names: Sequence[str], is_ris: bool) -> dict[int, str]:
    """Choose the tag of each column that has one, by its position."""
    tags = {name: tag for tag, name in _names().items()}
    found, bare = dict[int, str](), list(map(letters, names))
    for tag, usual in {} if is_ris else _USUAL.items():
        if best := next((name for name in usual.split() if name in bare), None):
            found[bare.index(best)] = tag
    for i, name in enumerate(names):
        tag = tags.get(name) or name * (name in tags.values())
        if tag and i not in found and tag not in found.values():
            found[i] = tag
    return found


def titles(names: Sequence[str]) -> list[str]:
    """Find the columns that hold a record's title."""
    return [names[i] for i, tag in tags_of(names, False).items() if tag in ("TI", "T1")]


def written(
    names: Sequence[str], rows: Iterable[list[Any]], label: str, is_ris: bool
) -> Iterator[str]:
    """Yield a record for each row, from a table that `is_ris` or not."""
    rispy, tags = require("rispy", "tables"), tags_of(names, is_ris)
    tags = {i: tag for i, tag in tags.items() if is_ris or names[i] != label}
    for row in rows:
        fields, notes = dict[str, list[str]](), []
        for i, cell in enumerate(map(text, row)):
            if i in tags and cell.strip():
                fields[tags[i]] = _values(tags[i], cell, is_ris)
            elif i not in tags and (cell.strip() or names[i] == label):
                notes.append(f"{_NOTE}{tidy(names[i])} = {' '.join(cell.split())}")
        fields["N1"] = fields.get("N1", []) + notes
        record = {"type_of_reference": fields.pop("TY", ["JOUR"])[0], "unknown_tag": fields}
        yield rispy.dumps([record]).partition("\n")[2] + "\n"  # its first line counts the records


def _values(tag: str, cell: str, is_ris: bool) -> list[str]:
    cell = re.sub(r'^="(.*)"$', r"\1", "\n".join(re.split(r"[\r\n]+", cell.strip())))
    between = r"\n(?! )" + r"|\s*;\s*" * (tag in _LISTS and not is_ris)
    values = [cell] if tag in _PROSE else re.split(between, cell)
    return [re.sub(r"\n\s*", "\n   ", value) for value in values if value]
