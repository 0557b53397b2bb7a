"""Keeps customers' records and the live counts in step with the archive."""

from hashlib import blake2b
from typing import TYPE_CHECKING, NamedTuple

import orjson
import polars as pl

from checkout_rec.catalogue import Aliases, Listing
from checkout_rec.errors import Refusal
from checkout_rec.service.customers import read_tombstones
from checkout_rec.service.experiments.planning import save_traffic
from checkout_rec.settings import Settings
from checkout_rec.stores.protocol import Positions
from checkout_rec.stores.sqlite.store import FILE_NAME
from checkout_rec.stores.tables import ARCHIVE, ERASED, LIVE, read_catalogue
from checkout_rec_trainer.archive.histories import record_changes
from checkout_rec_trainer.live_snapshot import live_snapshot
from checkout_rec_trainer.progress import progress
from checkout_rec_trainer.traffic import traffic_of

if TYPE_CHECKING:
    from checkout_rec_trainer.archive.shop import Intake, Shop

_KEY = "applied"


class Applied(NamedTuple):
    """What the store's records and live counts reflect."""

    archive: str | None = None  # its identity
    generation: int = 0
    aliases: str = ""  # a digest of the catalogue's barcodes
    erasures: int = 0  # a revision of the tombstones' table


def read_archive(shop: "Shop") -> None:
    """Refuses an archive that lacks what this store has handed over and trimmed from its log."""
    applied = _applied(shop)
    shop.archive.read()
    is_same = applied.archive == shop.archive.identity
    if applied.archive and not (is_same and applied.generation <= shop.archive.generation):
        raise Refusal(
            f"{shop.archive.location} is not the archive that this store last wrote to. Set "
            "CHECKOUT_REC_ARCHIVE to that one; if it is lost, run `checkout-rec restore`, or "
            "`checkout-rec rebuild` to go on with this one."
        )
    # Going on would leave behind the rules, the erasures and the receipts in SQLite's log.
    is_unused = not shop.run(shop.store.entry(ARCHIVE, _KEY)).value
    if is_unused and shop.archive.parts and has_sqlite_beside_redis(shop.settings):
        raise Refusal(
            f"The shop in {shop.settings.home} has not moved to this Redis. Run `checkout-rec "
            "rebuild` to move it, or unset CHECKOUT_REC_REDIS_URL."
        )


def has_sqlite_beside_redis(settings: Settings) -> bool:
    return settings.redis_url is not None and (settings.home / FILE_NAME).exists()


def forget_progress(shop: "Shop") -> None:
    """Makes the next writer rebuild everything, from whichever archive it finds."""
    shop.archive.read()
    nothing = Applied(shop.archive.identity if has_archived(shop) else None)
    shop.run(shop.store.put(ARCHIVE, {_KEY: orjson.dumps(nothing._asdict())}))


def has_archived(shop: "Shop") -> bool:
    return _applied(shop).archive is not None


def catch_up(shop: "Shop", intake: "Intake", *, always_snapshot: bool = False) -> int:
    """Gives the number of customers whose records were made anew."""
    catalogue = shop.run(read_catalogue(shop.store))
    erasures = shop.run(shop.store.revisions()).get(ERASED, 0)
    was = _applied(shop)
    now = Applied(shop.archive.identity, shop.archive.generation, _digest(catalogue), erasures)
    if now == was and not always_snapshot:
        return 0
    # Finishes erasures that were cut short, and those that a restore brought.
    tombstones = shop.run(read_tombstones(shop.store, after=was.erasures))
    shop.run(shop.store.change_records({key: t.applied_to for key, t in tombstones.items()}))

    since = was.generation if was.aliases == now.aliases else 0
    fresh = shop.archive.scan([part for part in shop.archive.parts if part.generation > since])
    expired = shop.archive.scan().filter(~shop.is_retained)
    stale = pl.concat([fresh, expired]).select("customer_id").unique().drop_nulls().collect()
    batches = record_changes(
        shop.lines(),
        stale.to_series(),
        shop.customer_key,
        Aliases(catalogue),
        shop.retained_since_ms,
    )
    with progress("Updating histories", len(stale)) as advance:
        for changes in batches:
            shop.run(shop.store.change_records(changes))
            advance(len(changes))

    _publish_snapshot(shop, intake.positions)
    shop.run(shop.store.put(ARCHIVE, {_KEY: orjson.dumps(now._asdict())}))
    return len(stale)


def _publish_snapshot(shop: "Shop", positions: Positions) -> None:
    name = shop.models.save_live(*live_snapshot(shop.sales()))
    snapshot = {"name": name, "origin": name, "positions": positions}
    shop.confirm_turn()
    shop.run(shop.store.put(LIVE, {"snapshot": orjson.dumps(snapshot)}))
    shop.run(save_traffic(shop.store, traffic_of(shop.lines())))
    shop.models.prune_live([name])


def _applied(shop: "Shop") -> Applied:
    return Applied(**orjson.loads(shop.run(shop.store.entry(ARCHIVE, _KEY)).value or b"{}"))


def _digest(catalogue: list[Listing]) -> str:
    aliased = sorted(
        (item.item_id, item.barcodes, item.code_prefixes)
        for item in catalogue
        if item.barcodes or item.code_prefixes
    )
    return blake2b(orjson.dumps(aliased), digest_size=8).hexdigest()
