"""What is out of stock. Between a store's own count and one for all stores, the later holds."""

import asyncio
from collections.abc import Mapping, Set
from functools import partial

import orjson

from checkout_rec.compact_json import compact_json
from checkout_rec.stores.store import Store
from checkout_rec.stores.table_names import RESTOCKED, STOCK
from checkout_rec.stores.tables import Change, edit_entries

EVERY_STORE = ""


async def set_stock(store: Store, stocks: Mapping[str, Mapping[str, float]]) -> dict[str, int]:
    """Items that are not listed keep their state. Gives how many each store has run out of.

    The steps that block come first, so a failure between them lifts nothing.
    """
    everywhere = stocks.get(EVERY_STORE, {})
    own = {store_id: items for store_id, items in stocks.items() if store_id != EVERY_STORE}
    changes = {store_id: [_counted(items)] for store_id, items in stocks.items()}
    if everywhere:
        forget = partial(_edited, everywhere.keys(), frozenset())
        await edit_entries(store, RESTOCKED, dict.fromkeys(await store.entries(RESTOCKED), forget))
        for store_id in (await store.entries(STOCK)).keys() - {EVERY_STORE}:
            changes.setdefault(store_id, []).insert(0, forget)
    stored = await edit_entries(
        store, STOCK, {store_id: partial(_in_turn, each) for store_id, each in changes.items()}
    )
    if out_everywhere := set(ids_in((await store.entry(STOCK, EVERY_STORE)).value)):
        restocked = {
            store_id: partial(_restocked, out_everywhere, items) for store_id, items in own.items()
        }
        await edit_entries(store, RESTOCKED, restocked)
    return {store_id: len(ids_in(stored[store_id].value)) for store_id in stocks}


async def read_out_of_stock(store: Store, store_id: str) -> list[str]:
    places = (STOCK, EVERY_STORE), (RESTOCKED, store_id), (STOCK, store_id)
    everywhere, restocked, own = [ids_in((await store.entry(*place)).value) for place in places]
    return await asyncio.to_thread(lambda: sorted(set(everywhere).difference(restocked).union(own)))


def ids_in(value: bytes | None) -> list[str]:
    return orjson.loads(value or b"[]")


def _counted(quantities: Mapping[str, float]) -> Change:
    out = {item for item, quantity in quantities.items() if quantity <= 0}
    return partial(_edited, quantities.keys(), out)


def _restocked(
    out_everywhere: Set[str], quantities: Mapping[str, float], old: bytes | None
) -> bytes | None:
    back = {item for item, quantity in quantities.items() if quantity > 0} & out_everywhere
    return _edited(quantities.keys(), back, old)


def _edited(removed: Set[str], added: Set[str], old: bytes | None) -> bytes | None:
    was = ids_in(old)
    items = {item for item in was if item not in removed} | added
    return old if items == set(was) else compact_json(list(items))


def _in_turn(changes: list[Change], value: bytes | None) -> bytes | None:
    for change in changes:
        value = change(value)
    return value
