"""The store's tables, and the edits that commands and routes share. Every value is JSON."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import orjson

from checkout_rec.catalogue import CatalogueItem, Listing
from checkout_rec.errors import EditConflict, Refusal, StoreUnavailable
from checkout_rec.rules import Rules
from checkout_rec.stores.protocol import Entry, Store

INSTALLATION = "installation"  # "secret": hex digits
RULES = "rules"  # "current": Rules, whose revision is the ETag
RULES_HISTORY = "rules_history"
STOCK = "stock"  # store id: the ids of the items that are out of stock
CATALOGUE = "catalogue"  # item id: CatalogueItem; "" changes with every edit and has no value
KEYS = "keys"
EXPERIMENTS = "experiments"
ERASED = "erased"  # customer key: {"erased_ms", "opted_out"}
LIVE = "live"  # "snapshot": {"name", "origin", "positions"}
ARCHIVE = "archive"  # the writer's lease, and how far records and scrubbing have come
ACTIVITY = "activity"
UPKEEP = "upkeep"  # "read": how far the receipts log has been checked against the records
LAST_SALES = "last_sales"  # store id: when its last receipt arrived, in ms, to ten minutes

Change = Callable[[bytes | None], bytes | None]
_EDIT_TRIES = 200  # an edit is tried again only when another one has succeeded
_FEW_ITEMS = 100  # are quicker to read one by one than with the whole catalogue
_CODE_FIELDS = ("barcodes", "code_prefixes")


async def edit_entry(store: Store, table: str, key: str, change: Change) -> Entry:
    """Replace a value by `change` of it, which runs again if someone else got there first."""
    return (await edit_entries(store, table, {key: change}))[key]


async def edit_entries(store: Store, table: str, changes: Mapping[str, Change]) -> dict[str, Entry]:
    for _ in range(_EDIT_TRIES):
        entries = {key: await store.entry(table, key) for key in changes}
        values = {
            key: new for key, (old, _) in entries.items() if (new := changes[key](old)) != old
        }
        if not values:
            return entries
        expect = {key: entries[key].revision for key in values}
        with suppress(EditConflict):
            revision = await store.put(table, values, expect=expect)
            return entries | {key: Entry(value, revision) for key, value in values.items()}
    raise _too_busy(table)


async def read_rules(store: Store) -> tuple[Rules, int]:
    value, revision = await store.entry(RULES, "current")
    return Rules.model_validate_json(value or b"{}"), revision


async def set_stock(store: Store, store_id: str, quantities: Mapping[str, float]) -> list[str]:
    """Items that are not listed keep their state. Gives all that are now out of stock."""
    entry = await edit_entry(store, STOCK, store_id, partial(_restocked, quantities))
    return orjson.loads(entry.value or b"[]")


async def set_stocks(store: Store, stocks: Mapping[str, Mapping[str, float]]) -> None:
    """The same for several stores, all or none."""
    changes = {store_id: partial(_restocked, items) for store_id, items in stocks.items()}
    await edit_entries(store, STOCK, changes)


def _restocked(quantities: Mapping[str, float], old: bytes | None) -> bytes:
    still_out = {item for item in orjson.loads(old or b"[]") if item not in quantities}
    newly_out = {item for item, quantity in quantities.items() if quantity <= 0}
    return orjson.dumps(sorted(still_out | newly_out))


async def read_catalogue(store: Store) -> list[Listing]:
    entries = await store.entries(CATALOGUE)
    return [Listing.decode(value) for value, _ in entries.values() if value]


async def put_catalogue(store: Store, items: Iterable[CatalogueItem]) -> None:
    """Fields that are set replace, the rest stay. A code leaves the item that had it before."""
    edits: dict[str, dict[str, Any]] = {}
    for item in items:
        edits.setdefault(item.item_id, {}).update(item.model_dump(exclude_unset=True))
    owners = _code_owners(edits)
    for _ in range(_EDIT_TRIES):
        if owners or len(edits) > _FEW_ITEMS:
            entries = await store.entries(CATALOGUE)
        else:
            entries = {key: await store.entry(CATALOGUE, key) for key in ("", *edits)}
        values: dict[str, bytes | None] = {}
        for item_id in edits.keys() | (entries.keys() if owners else set()):
            old = entries[item_id].value if item_id in entries else None
            fields = orjson.loads(old or b"{}") | edits.get(item_id, {})
            for name in fields.keys() & _CODE_FIELDS:
                fields[name] = [
                    c for c in fields[name] if owners.get((name, c), item_id) == item_id
                ]
            if fields and (new := orjson.dumps(fields)) != old:
                values[item_id] = new
        if not values:
            return
        # Every edit touches "", so two editors cannot give one code to two items.
        last_edit = entries[""].revision if "" in entries else 0
        with suppress(EditConflict):
            await store.put(CATALOGUE, values | {"": None}, expect={"": last_edit})
            return
    raise _too_busy(CATALOGUE)


def _code_owners(edits: Mapping[str, Mapping[str, Any]]) -> dict[tuple[str, str], str]:
    owners: dict[tuple[str, str], str] = {}
    for item_id, fields in edits.items():
        for name in _CODE_FIELDS:
            for code in fields.get(name, ()):
                if (owner := owners.setdefault((name, code), item_id)) != item_id:
                    raise Refusal(
                        f"{name}: {code!r} is given to both {owner!r} and {item_id!r}. "
                        "Give it to one item."
                    )
    return owners


def _too_busy(table: str) -> StoreUnavailable:
    return StoreUnavailable(f"Too many are editing the {table} at once. Try again.")
