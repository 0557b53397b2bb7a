"""Keeps customers' records and the live counts in step with the archive."""

from contextlib import suppress
from functools import partial
from hashlib import blake2b
from itertools import repeat

import orjson
import polars as pl

from checkout_rec.catalogue import Aliases, Listing
from checkout_rec.engine.catalogue.items import Items
from checkout_rec.engine.live.sales import WORDS, LiveSales
from checkout_rec.engine.screening.terms import OwnTerms
from checkout_rec.errors import UserError
from checkout_rec.ids import sale_key
from checkout_rec.receipts import Receipt
from checkout_rec.service.card_merges import emptied
from checkout_rec.service.experiments.planning import save_traffic
from checkout_rec.service.privacy import add_tombstones, read_tombstones
from checkout_rec.service.rule_edits import read_rules, store_inferences
from checkout_rec.service.sync.config_cache import checkpoint_of
from checkout_rec.stores.merged_cards import read_merged_cards
from checkout_rec.stores.protocol import Positions
from checkout_rec.stores.store import Store
from checkout_rec.stores.table_names import ERASED, LIVE, MERGED, SCREENED
from checkout_rec_trainer import parallel
from checkout_rec_trainer.archive.histories import History, histories_of
from checkout_rec_trainer.archive.posted import log_batches
from checkout_rec_trainer.archive.shop import Applied, Intake, Shop
from checkout_rec_trainer.archived_sales import archived_sales
from checkout_rec_trainer.live_snapshot import keep_blocks, live_after
from checkout_rec_trainer.partitioned_sales import CUSTOMER_HASH
from checkout_rec_trainer.progress import progress
from checkout_rec_trainer.sales_reading import with_aliases
from checkout_rec_trainer.surcharges import surcharges_in
from checkout_rec_trainer.traffic import traffic_of


def forget_progress(shop: Shop) -> None:
    """Makes the next writer rebuild everything, from whichever archive it finds."""
    shop.archive.read()
    nothing = Applied(shop.archive.identity if has_archived(shop) else None)
    shop.note_applied(nothing)


def has_archived(shop: Shop) -> bool:
    return shop.applied().archive is not None


def catch_up(shop: Shop, intake: Intake) -> None:
    if shop.applied() != _present(shop):
        publish_snapshot(shop, intake.posted.positions)
        rebuild_records(shop, intake)


def rebuild_records(shop: Shop, intake: Intake) -> int:
    """Comes after the snapshot. Gives the number of customers whose records were made anew."""
    store = shop.store
    shop.run(add_tombstones(store, intake.anonymiser.unfiled))
    was, now = shop.applied(), _present(shop)
    # Finishes erasures that were cut short, and those that a restore brought.
    tombstones = shop.run(read_tombstones(store, after=was.erasures))
    shop.run(store.change_records({key: t.applied_to for key, t in tombstones.items()}))

    since = was.generation if was.aliases == now.aliases else 0
    fresh = shop.archive.scan([part for part in shop.archive.parts if part.generation > since])
    gone = shop.archive.scan().filter(~shop.is_kept)
    changed = pl.concat([fresh, gone]).select("customer_id").unique().drop_nulls().collect()
    stale = _with_merged_cards(shop, changed.to_series(), was.merges)
    partitions, aliases = shop.partitions() if len(stale) else [], Aliases(shop.catalogue())
    home = stale.to_frame("customer_id").select(CUSTOMER_HASH % max(len(partitions), 1)).to_series()
    customers = {at: stale.filter(home == at) for at in home.unique().sort()}
    histories = parallel.mapped(
        histories_of,
        (with_aliases(partitions[at], aliases) for at in customers),
        customers.values(),
        repeat(shop.history_keys()),
    )
    with progress("Updating histories", len(stale)) as advance:
        for batches in histories:
            doubtful: dict[int, History] = {}
            for batch in batches:
                shop.run(store.change_records({key: own.rebuilt for key, own in batch.items()}))
                doubtful |= {key: own for key, own in batch.items() if own.unarchived}
                advance(len(batch))
            if doubtful:
                shop.run(_drop_stray_baskets(store, doubtful, intake.posted.positions))
    shop.note_applied(now)
    return len(stale)


def _with_merged_cards(shop: Shop, stale: pl.Series, since_revision: int) -> pl.Series:
    """The customers as `shop.lines` names them, and those whose cards have been merged since.

    It also finishes a merge that was cut short, by emptying the record that is given up.
    """
    if not (merged := shop.run(read_merged_cards(shop.store))):
        return stale
    tombstones = shop.run(read_tombstones(shop.store))
    links = shop.run(shop.store.entries(MERGED, after=since_revision))
    new = [int(key) for key, entry in links.items() if entry.value and int(key) in merged]
    shop.run(
        shop.store.change_records({card: partial(emptied, tombstones.get(card)) for card in new})
    )
    latest, key_of = shop.latest_cards(shop.stored_lines()), shop.history_keys()
    histories = {merged[card] for card in new}
    changed = [card for card in set(latest.values()) if key_of(card) in histories]
    return stale.replace(latest).append(pl.Series(changed, dtype=pl.String)).unique()


async def _drop_stray_baskets(
    store: Store, histories: dict[int, History], archived_through: Positions
) -> None:
    """A basket that is neither archived nor newly posted has expired, or was a second copy."""
    posted = {
        (receipt.time_ms, sale_key(receipt.store_id, receipt.receipt_id))
        async for entries, _ in log_batches(store, archived_through)
        for receipt in map(Receipt.decode, entries)
    }
    await store.change_records(
        {
            key: partial(own.rebuilt_without, strays)
            for key, own in histories.items()
            if (strays := own.unarchived - posted)
        }
    )


def publish_snapshot(shop: Shop, positions: Positions) -> None:
    store, sales = shop.store, shop.sales()
    inferred = shop.run(store.entries(SCREENED))
    surcharges = {item: why for item, why in surcharges_in(sales).items() if item not in inferred}
    shop.run(store_inferences(store, surcharges))
    live = current_live(shop)
    live.set_archived(archived_sales(shop.stored_lines()))
    name = shop.models.save_live(*live.snapshot())
    snapshot = {"name": name, "origin": name, "positions": positions}
    shop.confirm_turn()
    shop.run(store.put(LIVE, {"snapshot": orjson.dumps(snapshot)}))
    shop.run(save_traffic(store, traffic_of(shop.lines())))
    shop.models.prune_live([name])


def current_live(shop: Shop) -> LiveSales:
    """The live counts after all of the shop's sales."""
    sales = shop.sales()
    live, terms = live_after(sales), shop.run(read_rules(shop.store))[0].restricted_terms
    undone = (
        shop.archive.scan().filter(shop.archive.is_undone).select("item_id", "name", "category")
    )
    mistaken = {
        (item, text)
        for item, *texts in undone.unique().collect().iter_rows()
        for text in (item, *texts)
    }
    keep_blocks(
        live, sales, _items_of_last_snapshot(shop), OwnTerms(terms) if terms else None, mistaken
    )
    return live


def _items_of_last_snapshot(shop: Shop) -> Items:
    live = LiveSales(Items())
    if name := checkpoint_of(shop.run(shop.store.entry(LIVE, "snapshot")).value).name:
        with suppress(UserError):  # a damaged one is being replaced
            live.restore(shop.models.load_live(name, only=WORDS))
    return live.items


def _present(shop: Shop) -> Applied:
    revisions, archive = shop.run(shop.store.revisions()), shop.archive
    edits = revisions.get(ERASED, 0), revisions.get(MERGED, 0)
    return Applied(archive.identity, archive.generation, _digest(shop.catalogue()), *edits)


def _digest(catalogue: list[Listing]) -> str:
    aliased = sorted(
        (item.item_id, item.barcodes, item.code_prefixes)
        for item in catalogue
        if item.barcodes or item.code_prefixes
    )
    return blake2b(orjson.dumps(aliased), digest_size=8).hexdigest()
