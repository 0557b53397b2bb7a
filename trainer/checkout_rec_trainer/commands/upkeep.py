"""The commands that look after a shop's data: archive, rebuild, backup and restore."""

from typing import TYPE_CHECKING, Annotated

import typer

from checkout_rec.cli.output import JsonFlag, counted, print_json, printable
from checkout_rec.errors import UserError

if TYPE_CHECKING:
    from checkout_rec_trainer.archive.adoption import Adoption
    from checkout_rec_trainer.archive.upkeep import Consolidation

_EXPIRED = "past the retention period"
BackupFile = Annotated[str, typer.Argument(metavar="FILE", help="A path, or s3://bucket/name.")]


def archive(as_json: JsonFlag = False) -> None:
    """Move posted receipts to the archive; apply erasures and retention."""
    from checkout_rec.settings import Settings
    from checkout_rec_trainer.archive.shop import open_shop
    from checkout_rec_trainer.archive.upkeep import consolidate

    with open_shop(Settings()) as shop:
        done = consolidate(shop)
    _report(done._asdict(), _of_consolidation(done), as_json)


def rebuild(
    from_sqlite: Annotated[
        bool,
        typer.Option(
            "--from-sqlite", help="Take over the SQLite store into a Redis already in use."
        ),
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Remake histories and live counts from the archive, or move to Redis."""
    from checkout_rec.settings import Settings
    from checkout_rec_trainer.archive import rebuilding
    from checkout_rec_trainer.archive.shop import open_shop

    with open_shop(Settings(), "restore") as shop:
        done, move, is_new_store = rebuilding.rebuild(shop, from_sqlite=from_sqlite)
    sentences = ["Made the live counts and the histories anew.", *_of_consolidation(done)]
    if is_new_store:
        sentences.append(
            "This store is new, and the archive had no copy of the keys, rules, stock, catalogue, "
            "experiments or opt-outs. `checkout-rec restore` brings them back. Without a backup, "
            "set them again and run `checkout-rec train`, so that the model knows the customers."
        )
    if move:
        sentences += [
            "Moved from SQLite to Redis, with the keys, rules, stock, catalogue, experiments and "
            "erasures. The SQLite files in the home can be deleted.",
            *_of_adoption(move, "SQLite"),
        ]
    _report(done._asdict() | {"move": move and move._asdict()}, sentences, as_json)


def backup(file: BackupFile, as_json: JsonFlag = False) -> None:
    """Write receipts, models and settings to one file, while serving."""
    from checkout_rec.settings import Settings
    from checkout_rec_trainer.archive.backup import write_backup
    from checkout_rec_trainer.archive.shop import open_shop

    settings = Settings()
    if not settings.redis_url and not settings.home.exists():
        raise UserError(f"There is no shop in {settings.home} to back up. Set CHECKOUT_REC_HOME.")
    with open_shop(settings) as shop:
        done = write_backup(shop, file)
    sentence = (
        f"Wrote {counted(done.receipts, 'receipt')} and {counted(done.models, 'model version')} "
        f"to {file} ({done.bytes / 1e6:,.1f} MB). It holds customer ids: keep it private."
    )
    _report(done._asdict(), [sentence], as_json)


def restore(
    file: BackupFile,
    overwrite: Annotated[
        bool,
        typer.Option(
            "--overwrite",
            help="Also put back the backup's rules, catalogue, experiments and live model.",
        ),
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Add what a backup holds, while serving. Newer receipts stay."""
    from checkout_rec.settings import Settings
    from checkout_rec_trainer.archive.backup import restore_backup
    from checkout_rec_trainer.archive.shop import open_shop

    with open_shop(Settings(), "restore") as shop:
        done = restore_backup(shop, file, overwrite=overwrite)
    sentences = [
        f"Restored {counted(done.new_receipts, 'receipt')} ({done.known_receipts:,} here already) "
        f"and {counted(done.new_models, 'model version')}.",
        *_of_adoption(done.adoption, "the backup"),
    ]
    sentences.append(
        f"Erasures, opt-outs, recalls and revoked keys are known up to {done.decisions_until}, "
        "when the backup was made. Repeat any that came later."
        if done.decisions_until
        else "Erasures, opt-outs, recalls and revoked keys are known up to now, and all hold."
    )
    if done.expired_receipts:
        sentences.append(f"Left out {counted(done.expired_receipts, 'receipt')} {_EXPIRED}.")
    if done.adoption.kept_tables:
        sentences.append("To put back the backup's, run it again with --overwrite.")
    _report(done._asdict() | {"adoption": done.adoption._asdict()}, sentences, as_json)


def _of_consolidation(done: Consolidation) -> list[str]:
    sentences = [
        f"Archived {counted(done.archived_receipts, 'posted receipt')} and brought the history of "
        f"{counted(done.rebuilt_customers, 'customer')} up to date. "
        f"The archive holds {counted(done.archive_lines, 'line')}."
    ]
    if done.expired_receipts:
        sentences.append(f"Deleted {counted(done.expired_receipts, 'receipt')} {_EXPIRED}.")
    return sentences


def _of_adoption(adoption: Adoption, source: str) -> list[str]:
    sentences = []
    if adoption.kept_tables:
        kept = ", ".join(adoption.kept_tables)
        sentences.append(
            f"Kept the present {kept}, and added only the blocks of those in {source}."
        )
    if adoption.unmatched_erasures:
        sentences.append(
            f"{adoption.unmatched_erasures:,} erasures or opt-outs made here name customers who "
            f"are on no receipt, and cannot be carried over to the secret in {source}. Repeat them."
        )
    return sentences


def _report(document: dict[str, object], sentences: list[str], as_json: bool) -> None:
    if as_json:
        print_json(document)
    else:
        print("\n".join(map(printable, sentences)))
