"""One zip file that holds a whole installation, whichever store it runs on."""

import zlib
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile

import orjson
import polars as pl

from checkout_rec.clock import iso_time, now_ms
from checkout_rec.errors import UserError
from checkout_rec.receipts import Receipt
from checkout_rec.service.attribution.files import FOLDER as ACTIVITY_FOLDER
from checkout_rec.service.attribution.progress import write_off_lost_offers
from checkout_rec.stores.bundles import MANIFEST
from checkout_rec.stores.decision_files import DecisionFiles
from checkout_rec.stores.files import Files
from checkout_rec.stores.log_copies import LogCopies
from checkout_rec.stores.model_store import POINTER
from checkout_rec.stores.table_names import ACTIVITY, CATALOGUE, INSTALLATION
from checkout_rec_trainer import migrations
from checkout_rec_trainer.archive.adoption import (
    CARRIED_TABLES,
    Adoption,
    Table,
    adopt_decisions,
    adopt_tables,
    read_tables,
    secret_in,
)
from checkout_rec_trainer.archive.blocks import WORDING, with_wordings
from checkout_rec_trainer.archive.parts import STORED, Archive, Import
from checkout_rec_trainer.archive.shop import Shop
from checkout_rec_trainer.archive.upkeep import consolidate, expired_receipts
from checkout_rec_trainer.lines import RECEIPT_KEY

BACKUP_FORMAT = 2
INDEX, RECEIPTS, MODELS = "backup.json", "receipts.parquet", "models/"


class Backup(NamedTuple):
    receipts: int
    models: int
    bytes: int


class Restored(NamedTuple):
    new_receipts: int
    known_receipts: int
    expired_receipts: int
    new_models: int
    adoption: Adoption
    # The time up to which erasures, recalls and revoked keys are known, or None for up to now.
    decisions_until: str | None


def write_backup(shop: Shop, target: str) -> Backup:
    """Holds everything acknowledged before it began. It does not wait for other commands."""
    (files, name), made_ms = _located(target), now_ms()
    if "://" not in target and not Path(target).parent.is_dir():  # such as a disk not mounted
        raise UserError(f"There is no folder {Path(target).parent}. Make it, or name another.")
    receipts, path = shop.scratch / RECEIPTS, shop.scratch / "backup.zip"
    shop.stored_lines().sink_parquet(receipts)
    count = pl.scan_parquet(receipts, glob=False).select(RECEIPT_KEY.n_unique()).collect().item()
    if not count and not shop.models.versions():  # it might replace a backup that holds them
        raise UserError(
            f"The shop in {shop.settings.home} has no receipts or models to back up. "
            "Check CHECKOUT_REC_HOME."
        )
    with ZipFile(path, "w") as zipped:
        zipped.write(receipts, RECEIPTS)
        receipts.unlink()
        models = _zip_models(shop, zipped)
        tables = _zip_activity(shop, zipped)
        index = {
            "format": BACKUP_FORMAT,
            "made_ms": made_ms,
            "archive": _absolute(shop.settings.archive_location),
            "imports": [each._asdict() for each in shop.archive.imports],
            "files": zipped.namelist(),
            "tables": {
                name: {key: value and value.decode() for key, value in table.items()}
                for name, table in tables.items()
            },
        }
        zipped.writestr(INDEX, orjson.dumps(index))
    files.upload(name, path)
    size = path.stat().st_size
    path.unlink()
    return Backup(count, models, size)


def _zip_models(shop: Shop, zipped: ZipFile) -> int:
    files = Files(shop.settings.models_location)
    if pointer := files.get(POINTER):  # first, so that the version it names is listed
        zipped.writestr(MODELS + POINTER, pointer)
    copied = 0
    for version in shop.models.versions():
        contents = {name: files.get(name) for name in files.names(f"versions/{version}/")}
        if version in shop.models.versions():  # or else it is being pruned
            copied += 1
            for name, data in contents.items():
                zipped.writestr(MODELS + name, data or b"")
    return copied


def _zip_activity(shop: Shop, zipped: ZipFile) -> dict[str, Table]:
    """Gives the tables, read at a moment when they named these files."""
    shop.attribute()
    files = Files(shop.settings.archive_location)
    while True:
        revision = shop.run(shop.store.revisions()).get(ACTIVITY)
        tables = shop.run(read_tables(shop.store))
        contents = {name: files.get(name) for name in files.names(ACTIVITY_FOLDER)}
        if shop.run(shop.store.revisions()).get(ACTIVITY) == revision:
            for name, data in contents.items():
                if data is not None:
                    zipped.writestr(name, data)
            return tables


def restore_backup(shop: Shop, source: str, *, overwrite: bool = False) -> Restored:
    folder = shop.scratch / "backup"
    index, tables = _unpack(source, folder)
    lines = _lines_in(folder)
    archive = Files(shop.settings.archive_location)
    with shop.writing():
        versions = len(shop.models.versions())
        _copy_missing(folder / MODELS, Files(shop.settings.models_location), "versions/")
        _copy_missing(folder, archive, ACTIVITY_FOLDER)
        adoption = adopt_tables(shop, tables, lines, overwrite=overwrite)
        knows_later = _adopt_later_decisions(shop, index.get("archive"), adoption, lines)
        # Again: a worker may have swept some away before the tables named them.
        _copy_missing(folder, archive, ACTIVITY_FOLDER)
        shop.run(write_off_lost_offers(shop.store, shop.settings))
        pointer = folder / MODELS / POINTER
        if pointer.exists():
            shop.models.adopt_pointer(
                pointer.read_bytes(), replace=overwrite or adoption.has_new_secret
            )
        shop.read_archive()
        known = {each.id for each in shop.archive.imports}
        imports = [
            Import(**each) for each in migrations.imports_in(index) if each["id"] not in known
        ]
        merged = shop.absorb([lines], imports).merge
        new_models = len(shop.models.versions()) - versions
        consolidate(shop)
    expired = expired_receipts(shop, [lines])
    until = None if knows_later else iso_time(index["made_ms"])
    return Restored(merged.new[-1], merged.known[-1], expired, new_models, adoption, until)


def _adopt_later_decisions(
    shop: Shop, origin: str | None, adoption: Adoption, lines: pl.LazyFrame
) -> bool:
    """From beside the archive that the backup was made of. False if that cannot be reached."""
    own = _absolute(shop.settings.archive_location)
    if origin in (own, None):  # where a store that is no copy has had them all along
        is_copy = shop.run(shop.store.entry(INSTALLATION, "first_secret")).value
        return not adoption.has_new_secret and not is_copy
    if "://" in origin and "://" not in own:  # this shop has no settings with which to reach S3
        return False
    try:
        files = DecisionFiles(origin)
        later: dict[str, Table] = {
            name: {key: entry.value for key, entry in files.read(name).items()}
            for name in CARRIED_TABLES
        }
        if not later[INSTALLATION] or secret_in(later[INSTALLATION]) != shop.secret:
            return False
    except UserError:
        return False
    later[CATALOGUE] = with_wordings(later[CATALOGUE], lines, _wordings_at(origin, shop))
    shop.run(adopt_decisions(shop.store, later))
    return True


def _wordings_at(origin: str, shop: Shop) -> pl.DataFrame:
    """What the receipts there have called each item, as far as they can still be read."""
    schema = dict.fromkeys(WORDING, pl.String)
    found = [pl.DataFrame(schema=schema)]
    with suppress(UserError), closing(Archive(origin, shop.scratch)) as archive:
        archive.read()
        found.append(archive.scan().select(WORDING).unique().cast(pl.String).collect())
    copies = LogCopies(shop.settings.model_copy(update={"archive": origin}))
    receipts = map(Receipt.decode, copies.entries(copies.names()))
    posted = {(line.item_id, line.name, line.category) for r in receipts for line in r.lines}
    return pl.concat([*found, pl.DataFrame(list(posted), schema, orient="row")])


def _absolute(location: str) -> str:
    return location if "://" in location else str(Path(location).resolve())


def _lines_in(folder: Path) -> pl.LazyFrame:
    return migrations.stored_lines(pl.scan_parquet(folder / RECEIPTS, glob=False))


def _unpack(source: str, folder: Path) -> tuple[dict[str, Any], dict[str, Table]]:
    """Checks every file against its checksum, and gives the index and the tables."""
    files, name = _located(source)
    if "://" not in source and not Path(source).is_file():
        raise UserError(f"There is no file {source}. Name one that `checkout-rec backup` wrote.")
    try:
        with ZipFile(files.local(name, folder.with_name("download"))) as zipped:
            if min(member.header_offset for member in zipped.infolist()) != 0:
                raise BadZipFile("its start is missing")
            index = orjson.loads(zipped.read(INDEX))
            if index["format"] > BACKUP_FORMAT:
                raise UserError(f"{source} has format {index['format']}. Upgrade checkout-rec.")
            zipped.extractall(folder, index["files"])
        if _lines_in(folder).collect_schema() != STORED:
            raise BadZipFile("other columns")
        stored = migrations.backup_tables(index)
        return index, {
            name: {key: text.encode() if text else None for key, text in stored[name].items()}
            for name in CARRIED_TABLES
        }
    except _DAMAGE as error:
        raise UserError(
            f"{source} is damaged, or is not a backup. Nothing was changed; try an earlier backup."
        ) from error


_DAMAGE = (
    BadZipFile,
    EOFError,
    FileNotFoundError,
    KeyError,
    RuntimeError,
    TypeError,
    ValueError,
    pl.exceptions.PolarsError,
    zlib.error,
)


def _copy_missing(folder: Path, target: Files, prefix: str) -> None:
    missing = set(Files(str(folder)).names(prefix)) - set(target.names(prefix))
    for name in sorted(missing, key=lambda name: name.endswith(MANIFEST)):  # a manifest goes last
        target.upload(name, folder / name)


def _located(file: str) -> tuple[Files, str]:
    if "://" in file:
        location, _, name = file.rpartition("/")
        return Files(location), name
    path = Path(file)
    if path.exists() and not path.is_file():
        raise UserError(f"{file} is not a file. Name one, such as shop-backup.zip.")
    return Files(str(path.parent)), path.name
