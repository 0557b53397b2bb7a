"""The archive's files: Parquet parts that never change, and the manifest that lists them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from hashlib import file_digest
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import orjson
import polars as pl
from xxhash import xxh3_64

from checkout_rec.errors import StoreUnavailable, UserError
from checkout_rec.stores.files import Files
from checkout_rec_trainer import migrations
from checkout_rec_trainer.lines import SCHEMA

ARCHIVE_FORMAT = 2
MANIFEST, PARTS = "manifest.json", "parts/"
# `wrong_time` is what a till with a wrong clock said, where `time` is the receipt's arrival.
# `imports` has the ids of the imports that held the line, with spaces between them.
STORED = pl.Schema(
    {**SCHEMA, "posted": pl.Boolean(), "wrong_time": SCHEMA["time"], "imports": pl.String()}
)
# An erasure rewrites whole parts, and every part costs a reader an open file.
PART_LINES, SMALL_PART_LINES, MAX_SMALL_PARTS = 2_000_000, 250_000, 16
_REMEDY = "Move the archive aside and run `checkout-rec restore` with the latest backup."


def as_imported(lines: pl.LazyFrame, import_id: str) -> pl.LazyFrame:
    """From lines.SCHEMA to STORED."""
    never = pl.lit(None, SCHEMA["time"])
    return lines.select(*SCHEMA.names(), posted=False, wrong_time=never, imports=pl.lit(import_id))


class Import(NamedTuple):
    """One that is undone stays listed, so that no backup brings it back."""

    id: str
    imported_ms: int = 0
    files: Sequence[str] = ()
    # The columns that a person has named, by a digest of the file's headers and then by role.
    mappings: Mapping[str, dict[str, list[str]]] = {}
    is_undone: bool = False


def remembered_mappings(archive_location: str) -> dict[str, dict[str, list[str]]]:
    """Those of the imports that stand, the latest winning. It reads the manifest alone."""
    manifest = Files(archive_location.rstrip("/") + "/receipts").get(MANIFEST)
    with suppress(ValueError, TypeError):  # whoever goes on to use the archive is told of damage
        imports = [
            Import(**fields) for fields in orjson.loads(manifest or b"{}").get("imports", [])
        ]
        return {
            key: own for each in imports if not each.is_undone for key, own in each.mappings.items()
        }
    return {}


class Part(NamedTuple):
    name: str
    generation: int  # of the commit that brought its newest lines
    lines: int
    checksum: str


class Archive:
    """The archive as it was when last read or committed."""

    def __init__(self, location: str, scratch: Path) -> None:
        self.location = location
        self._files = Files(location.rstrip("/") + "/receipts")  # beside the offers' files
        self._scratch = scratch
        self._opened: dict[str, BufferedReader] = {}
        self.identity: str | None = None  # until the first commit
        self.generation = 0
        self.parts: list[Part] = []
        self.imports: list[Import] = []

    @property
    def is_undone(self) -> pl.Expr:
        """Whether every import that held a line has been undone."""
        ids = "|".join(pl.escape_regex(each.id) for each in self.imports if each.is_undone)
        is_match = pl.col("imports").str.contains(f"^(?:(?:{ids}) ?)+$").fill_null(False)
        return is_match if ids else pl.lit(False)

    def read(self) -> None:
        """Parts are held open, so they stay readable after a later writer has removed them."""
        manifest = self._files.get(MANIFEST)
        if manifest is None:
            if self._files.names(PARTS) and self._files.get(MANIFEST) is None:
                raise UserError(
                    f"The archive in {self.location} has lost its {MANIFEST}. {_REMEDY}"
                )
            return
        try:
            self._adopt(orjson.loads(manifest))
        except (FileNotFoundError, UserError, ValueError, KeyError, TypeError) as error:
            if self._files.get(MANIFEST) != manifest:  # a writer got in between
                self.read()
            elif isinstance(error, UserError):
                raise
            else:
                raise UserError(f"The archive in {self.location} is damaged. {_REMEDY}") from error

    def scan(self, parts: Collection[Part] | None = None) -> pl.LazyFrame:
        """STORED lines, each with the `part` that holds it, as a position in `parts`."""
        chosen = set(self.parts if parts is None else parts)
        scans = [
            migrations.stored_lines(pl.scan_parquet(self._opened[part.name])).with_columns(
                part=pl.lit(at, pl.Int32)
            )
            for at, part in enumerate(self.parts)
            if part in chosen
        ]
        return pl.concat(scans) if scans else pl.LazyFrame(schema={**STORED, "part": pl.Int32})

    def holding(self, lines: pl.LazyFrame) -> set[Part]:
        """The parts that some scanned lines come from."""
        return {self.parts[at] for at in lines.select("part").unique().collect().to_series()}

    def small_parts(self) -> set[Part]:
        """The small parts, once there are enough to be worth joining."""
        small = {part for part in self.parts if part.lines < SMALL_PART_LINES}
        return small if len(small) > MAX_SMALL_PARTS else set()

    def commit(
        self,
        *,
        added: pl.LazyFrame | None = None,
        rewritten: Collection[Part] = (),
        kept: pl.LazyFrame | None = None,
        imports: Sequence[Import] = (),
        confirm: Callable[[], None],
    ) -> None:
        """In one step: adds lines, replaces the `rewritten` parts by `kept`, and notes imports."""
        noted = list({each.id: each for each in (*self.imports, *imports)}.values())
        if self.identity is None:
            self._publish([], [], confirm)  # so that parts without a manifest always mean damage
        parts = [part for part in self.parts if part not in rewritten]
        if rewritten and kept is not None:
            parts += self._write(kept, max(part.generation for part in rewritten))
        if added is not None:
            parts += self._write(added, self.generation + 1)
        if (parts, noted) != (self.parts, self.imports):
            self._publish(parts, noted, confirm)
        confirm()
        self._files.delete_many(set(self._files.names(PARTS)) - {part.name for part in parts})
        self._files.sweep()

    def close(self) -> None:
        for file in self._opened.values():
            file.close()

    def _write(self, lines: pl.LazyFrame, generation: int) -> list[Part]:
        folder = self._scratch / uuid4().hex
        split = pl.PartitionBy(folder, max_rows_per_file=PART_LINES)
        lines.select(STORED.names()).sink_parquet(split, compression_level=1, mkdir=True)
        parts = []
        for path in sorted(folder.glob("*.parquet")):
            if count := pl.scan_parquet(path, glob=False).select(pl.len()).collect().item():
                with path.open("rb") as file:
                    part = Part(f"{PARTS}{uuid4().hex}.parquet", generation, count, _checksum(file))
                self._files.upload(part.name, path)
                parts.append(part)
            path.unlink()
        return parts

    def _publish(
        self, parts: list[Part], imports: list[Import], confirm: Callable[[], None]
    ) -> None:
        manifest = {
            "format": ARCHIVE_FORMAT,
            "identity": self.identity or uuid4().hex,
            "generation": self.generation + 1,
            "parts": [part._asdict() for part in parts],
            "imports": [each._asdict() for each in imports],
        }
        confirm()
        self._files.put(MANIFEST, orjson.dumps(manifest, option=orjson.OPT_INDENT_2))
        self._adopt(manifest)

    def _adopt(self, manifest: dict) -> None:
        if manifest["format"] > ARCHIVE_FORMAT:
            raise UserError(f"The archive has format {manifest['format']}. Upgrade checkout-rec.")
        parts = [Part(**part) for part in manifest["parts"]]
        for part in parts:
            if part.name not in self._opened:
                self._opened[part.name] = self._open(part)
        self.identity, self.generation = manifest["identity"], manifest["generation"]
        self.parts, self.imports = (
            parts,
            [Import(**each) for each in migrations.imports_in(manifest)],
        )

    def _open(self, part: Part) -> BufferedReader:
        try:
            path = self._files.local(part.name, self._scratch)
        except StoreUnavailable:
            if part.name in self._files.names(PARTS):
                raise
            raise UserError(f"{part.name} is missing from {self.location}. {_REMEDY}") from None
        file = path.open("rb")
        if path.is_relative_to(self._scratch):
            path.unlink()  # a download would outlast an erasure
        if _checksum(file) != part.checksum:
            file.close()
            raise UserError(f"{part.name} in {self.location} is damaged. {_REMEDY}")
        file.seek(0)
        return file


def _checksum(file: BufferedReader) -> str:
    return file_digest(file, xxh3_64).hexdigest()
