"""Copies of the store's tables, under decisions/ beside the archive.

A table's files each hold the entries that changed up to the revision in the file's name. The newest
file is rewritten with every edit until it is large, so edits of a large table cost little.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import orjson

from checkout_rec.compact_json import compact_json
from checkout_rec.errors import UserError
from checkout_rec.migrations import newer_format
from checkout_rec.stores.files import Files
from checkout_rec.stores.protocol import Entry

FORMAT = 1
FOLDER = "decisions/"
_LARGE_BYTES, _MOST_LARGE_FILES = 256 << 10, 32


class TableFile(NamedTuple):
    revision: int
    is_large: bool
    name: str


class EncodedPage(NamedTuple):
    """Some entries as a file holds them. A large table as objects would slow a worker."""

    lines: bytes
    entries: int
    revision: int

    @staticmethod
    def of(page: Mapping[str, Entry]) -> EncodedPage:
        lines = (
            compact_json((key, revision, None if value is None else value.decode()))
            for key, (value, revision) in page.items()
        )
        return EncodedPage(b"\n".join(lines), len(page), max(e.revision for e in page.values()))


def rewritten_after(files: list[TableFile]) -> int:
    """The revision after which a table's next file must hold every change."""
    large = [file.revision for file in files if file.is_large]
    return max(large) if 0 < len(large) < _MOST_LARGE_FILES else 0


class DecisionFiles:
    """Every call waits for the disk or for S3, so it belongs in a thread."""

    def __init__(self, archive_location: str) -> None:
        self._files = Files(archive_location)
        self.location = f"{archive_location.rstrip('/')}/{FOLDER}"

    def listing(self) -> dict[str, list[TableFile]]:
        """Each table's files, oldest first."""
        tables = defaultdict(list)
        for name in self._files.names(FOLDER):
            table, _, file = name.removeprefix(FOLDER).partition("/")
            revision, _, kind = file.partition(".")
            if revision.isdecimal() and kind in ("jsonl", "large.jsonl"):
                tables[table].append(TableFile(int(revision), kind != "jsonl", name))
        return tables

    def read(self, table: str) -> dict[str, Entry]:
        while True:
            files = self.listing()[table]
            contents = self._files.get_many(file.name for file in files)
            if None not in contents:  # or else an edit has replaced one meanwhile
                break
        entries: dict[str, Entry] = {}
        for file, data in zip(files, contents, strict=True):
            entries |= self._decode(file.name, data or b"")
        return entries

    def write(self, table: str, pages: Sequence[EncodedPage], *, replaced: list[TableFile]) -> None:
        newest = max(page.revision for page in pages)
        header = orjson.dumps({"format": FORMAT, "entries": sum(page.entries for page in pages)})
        data = b"\n".join([header, *(page.lines for page in pages)])
        name = f"{FOLDER}{table}/{newest:015d}{'.large' * (len(data) > _LARGE_BYTES)}.jsonl"
        self._files.put(name, data)
        self._files.delete_many(file.name for file in replaced if file.name != name)

    def _decode(self, name: str, data: bytes) -> dict[str, Entry]:
        try:
            first, *lines = data.splitlines()
            header = orjson.loads(first)
            if header["format"] > FORMAT:
                raise newer_format(name, header["format"])
            entries = {
                key: Entry(None if text is None else text.encode(), revision)
                for key, revision, text in map(orjson.loads, lines)
            }
            if len(lines) != header["entries"]:
                raise ValueError("it is cut short")
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(
                f"{name} in {self._files.location} is damaged. Move {self.location} aside. It is "
                "written again from the store; if that is lost too, run `checkout-rec restore`."
            ) from error
        return entries
