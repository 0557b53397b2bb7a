"""The stored catalogue, and edits of it."""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import orjson

from checkout_rec.catalogue import CatalogueItem, Listing, with_wording
from checkout_rec.compact_json import compact_json
from checkout_rec.errors import EditConflict, UserError
from checkout_rec.receipts import AGE_RESTRICTED
from checkout_rec.stores.store import Store
from checkout_rec.stores.table_names import CATALOGUE
from checkout_rec.stores.tables import EDIT_TRIES, too_busy

# Every edit touches this key, so two editors cannot give one code to two items.
_GUARD = ""
_FEW_ITEMS = 100  # are quicker to read one by one than with the whole catalogue
_CODE_FIELDS = ("barcodes", "code_prefixes")
_FORMER = {"name": "other_names", "category": "other_categories"}
Edits = Mapping[str, Mapping[str, Any]]  # the fields that are set, by item id
Owners = Mapping[tuple[str, str], str]  # the item that is given each code, by field and code


class Changes(NamedTuple):
    """Entries by item id."""

    before: Mapping[str, bytes | None]
    after: Mapping[str, bytes]


async def read_catalogue(store: Store) -> list[Listing]:
    entries = await store.entries(CATALOGUE)
    return [Listing.decode(value) for value, _ in entries.values() if value]


async def put_catalogue(store: Store, items: Iterable[CatalogueItem]) -> Changes:
    """Fields that are set replace, the rest stay. A code leaves the item that had it before."""
    return await _apply(store, await asyncio.to_thread(_edits_of, items))


async def take_back(store: Store, changes: Changes) -> int:
    """Gives how many items it has changed. A field that has been edited since stays.

    Names, categories and age flags are remembered as by any edit, so this lifts no block.
    """
    entries, edits = await store.entries(CATALOGUE), {}
    for item_id, value in changes.after.items():
        before, after = orjson.loads(changes.before.get(item_id) or b"{}"), orjson.loads(value)
        now = orjson.loads((item_id in entries and entries[item_id].value) or b"{}")
        edit = {
            name: before.get(name, Listing._field_defaults[name])
            for name in after.keys() - {"item_id", *_FORMER.values()}
            if before.get(name) != after[name] == now.get(name)
        }
        if now == after and (not before or before.get("is_withdrawn")):
            edit["is_withdrawn"] = True
        if edit:
            edits[item_id] = edit | {"item_id": item_id}
    await _apply(store, edits)
    return len(edits)


async def _apply(store: Store, edits: Edits) -> Changes:
    owners = await asyncio.to_thread(_code_owners, edits)
    for _ in range(EDIT_TRIES):
        last_edit = (await store.entry(CATALOGUE, _GUARD)).revision
        stored = await _entries_concerned(store, edits, owners)
        values = await asyncio.to_thread(_new_values, stored, edits, owners)
        with suppress(EditConflict):
            await store.put_in_pieces(CATALOGUE, values, guard=_GUARD, expected=last_edit)
            return Changes(stored, values)
    raise too_busy(CATALOGUE)


def as_listings(items: Iterable[CatalogueItem]) -> list[Listing]:
    """As an empty catalogue would hold them."""
    return [Listing(**fields) for fields in _edits_of(items).values()]


def _edits_of(items: Iterable[CatalogueItem]) -> Edits:
    edits: dict[str, dict[str, Any]] = {}
    for item in items:
        fields = item.model_dump(exclude_unset=True)
        if fields.pop("age_restricted", False):
            fields["other_categories"] = [AGE_RESTRICTED]
        edits.setdefault(item.item_id, {}).update(fields)
    return edits


async def _entries_concerned(store: Store, edits: Edits, owners: Owners) -> dict[str, bytes | None]:
    """Those of the items that are edited, and of those that lose a code."""
    if not owners and len(edits) <= _FEW_ITEMS:
        return {item_id: (await store.entry(CATALOGUE, item_id)).value for item_id in edits}
    found = {}
    async for page in store.pages(CATALOGUE):
        for item_id, (value, _) in page.items():
            if value and (item_id in edits or (owners and _has_a_code(value, owners))):
                found[item_id] = value
    return dict(found)


def _has_a_code(stored: bytes, owners: Owners) -> bool:
    fields = orjson.loads(stored)
    return any((name, code) in owners for name in _CODE_FIELDS for code in fields.get(name, ()))


def _new_values(
    stored: Mapping[str, bytes | None], edits: Edits, owners: Owners
) -> dict[str, bytes]:
    values = {}
    for item_id in (*(other for other in stored if other not in edits), *edits):
        old = stored.get(item_id)
        fields = edited_entry(orjson.loads(old or b"{}"), edits.get(item_id, {}))
        for name in fields.keys() & _CODE_FIELDS:
            fields[name] = [c for c in fields[name] if owners.get((name, c), item_id) == item_id]
        if (new := compact_json(fields)) != old:
            values[item_id] = new
    return values


def edited_entry(old: dict[str, Any], edit: Mapping[str, Any]) -> dict[str, Any]:
    """A name or a category that is replaced is kept, since it must go on blocking the item."""
    new = {name: value for name, value in old.items() if name != "is_withdrawn"} | dict(edit)
    for field, former in _FORMER.items():
        kept = old.get(former, [])
        for text in (old.get(field), *edit.get(former, ())):
            if text != new.get(field):
                kept = with_wording(kept, text)
        new.pop(former, None)
        if kept:
            new[former] = kept
    return new


def _code_owners(edits: Edits) -> Owners:
    owners: dict[tuple[str, str], str] = {}
    for item_id, fields in edits.items():
        for name in _CODE_FIELDS:
            for code in fields.get(name, ()):
                if (owner := owners.setdefault((name, code), item_id)) != item_id:
                    raise UserError(
                        f"{name}: {code!r} is given to both {owner!r} and {item_id!r}. "
                        "Give it to one item."
                    )
    return owners
