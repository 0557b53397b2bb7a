"""The live counts that a worker would have after seeing all of a shop's sales."""

from collections.abc import Container
from itertools import chain

from checkout_rec.engine.catalogue.items import Items
from checkout_rec.engine.catalogue.wording import Wording
from checkout_rec.engine.live.counts import sold_lines
from checkout_rec.engine.live.sales import LiveSales, Snapshot
from checkout_rec.engine.screening.terms import OwnTerms, matches_in_name
from checkout_rec.models.key_table import MISSING
from checkout_rec_trainer.sales import SalesHistory

_RECEIPTS_READ = 50_000
_RECEIPTS_AT_ONCE = 5_000  # room is made for every line to be new to its store


def live_snapshot(sales: SalesHistory) -> Snapshot:
    return live_after(sales).snapshot()


def live_after(sales: SalesHistory) -> LiveSales:
    live = live_before(sales)
    count_between(live, sales, 0, len(sales))
    return live


def live_before(sales: SalesHistory) -> LiveSales:
    """It knows every item, and has counted no sale."""
    items = Items(sales.item_ids, sales.categories.names)
    items.describe_all(
        Wording.of(sales.item_names, _by_row(items, sales.other_names)),
        Wording.of(sales.item_categories, _by_row(items, sales.other_categories)),
    )
    live = LiveSales(items)
    live.store_ids = frozenset(sales.store_ids)
    return live


def count_between(live: LiveSales, sales: SalesHistory, first: int, end: int) -> None:
    store_keys = Items.keys_of(sales.store_ids)
    for block_start in range(first, end, _RECEIPTS_READ):
        block = sales.between(block_start, min(block_start + _RECEIPTS_READ, end))
        lines = sold_lines(block.items, block.prices, block.costs, block.is_prompted)
        for at in range(0, len(block), _RECEIPTS_AT_ONCE):
            some, starts = slice(at, at + _RECEIPTS_AT_ONCE), block.starts[at:]
            stores = store_keys[block.store[some]]
            live.count(block.time_ms[some], stores, starts[: len(stores) + 1], lines)


def keep_blocks(
    live: LiveSales,
    sales: SalesHistory,
    earlier: Items,
    own_terms: OwnTerms | None,
    mistaken: Container[tuple[str, str]] = (),
) -> None:
    """Adds the words that can block an item though no sale that counts has them.

    Their receipts were returned, or have expired since the `earlier` snapshot. `mistaken` are the
    items and words of imports that were undone.
    """

    def blocks(name: str) -> bool:
        return bool(matches_in_name(name) or (own_terms and own_terms.match(name)))

    items, old_ids = live.items, list(earlier.ids)
    # Customers' records also hold items whose every sale was returned, and need their ids.
    returned = items.unknown(sales.other_names)
    for item_id, row in zip(returned, items.add(returned).tolist(), strict=True):
        for name in sales.other_names[item_id]:
            items.names.hear(row, name, is_latest=True)
    for own, old, unsold, matters in (
        (items.names, earlier.names, sales.other_names, blocks),
        (items.cells, earlier.cells, sales.other_categories, bool),
    ):
        known = dict(zip(items.ids, own.every(range(len(items))), strict=True))
        before = zip(old_ids, old.every(range(len(old_ids))), strict=True)
        if mistaken:
            before = zip(
                old_ids,
                (tuple(t for t in texts if (item, t) not in mistaken) for item, texts in before),
                strict=True,
            )
        said = chain(before, unsold.items())
        for item_id, texts in said:
            if texts != (has := known.get(item_id, ())):
                for text in filter(matters, set(texts).difference(has)):
                    own.remember(items.add([item_id]).item(), text)
    live.fit_items()


def _by_row(items: Items, by_id: dict[str, list[str]]) -> dict[int, list[str]]:
    rows = items.find(list(by_id)).tolist()
    return {row: texts for row, texts in zip(rows, by_id.values(), strict=True) if row != MISSING}
