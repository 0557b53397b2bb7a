"""Joins two copies of a shop's rules or stock, so that whatever either blocks stays blocked."""

from collections.abc import Mapping
from typing import Any

import orjson
import polars as pl

from checkout_rec.compact_json import compact_json
from checkout_rec.stores.catalogue import edited_entry
from checkout_rec.stores.stock import ids_in

Document = dict[str, Any]
WORDING = ("item_id", "name", "category")
_BLOCKING = ("blocked_items", "blocked_categories", "restricted_terms")


def joined_rules(preferred: bytes | None, other: bytes | None) -> bytes:
    """The preferred rules, with the other's blocks."""
    return compact_json(_with_blocks(*(orjson.loads(each or b"{}") for each in (preferred, other))))


def with_fewer_exemptions(rules: bytes | None, present: bytes | None) -> bytes:
    """The rules, less what they allow that the present ones do not."""
    document, now = (orjson.loads(each or b"{}") for each in (rules, present))
    if "exempt_items" in document:
        still_exempt = set(now.get("exempt_items", ()))
        document["exempt_items"] = [
            item for item in document["exempt_items"] if item in still_exempt
        ]
    if not now.get("allow_restricted"):
        document.pop("allow_restricted", None)
    return compact_json(document)


def with_missing_fields(rules: bytes | None, other: bytes | None) -> bytes:
    own, theirs = (orjson.loads(each or b"{}") for each in (rules, other))
    stores = theirs.get("stores", {}) | own.get("stores", {})
    return compact_json(theirs | own | ({"stores": stores} if stores else {}))


def joined_stock(one: bytes | None, other: bytes | None) -> bytes | None:
    more = set(ids_in(other)).difference(ids_in(one))
    return compact_json([*ids_in(one), *more]) if more else one


def joined_listing(preferred: bytes | None, other: bytes | None) -> bytes | None:
    """The preferred entry of the catalogue, remembering what the other called the item."""
    if not preferred or not other or preferred == other:
        return preferred or other
    return compact_json(edited_entry(orjson.loads(other), orjson.loads(preferred)))


def with_wordings(
    catalogue: Mapping[str, bytes | None], lines: pl.LazyFrame, later: pl.DataFrame
) -> dict[str, bytes | None]:
    """The catalogue, remembering what `later` receipts called its items and those of `lines`."""
    known = lines.select(WORDING).unique().cast(pl.String).collect()
    sold, joined = set(known["item_id"]), dict(catalogue)
    for item_id, name, category in later.join(known, WORDING, "anti", nulls_equal=True).rows():
        if (name or category) and (item_id in sold or catalogue.get(item_id)):
            edit = {"item_id": item_id, "other_names": [name], "other_categories": [category]}
            entry = edited_entry(orjson.loads(joined.get(item_id) or b"{}"), edit)
            joined[item_id] = compact_json(entry)
    return joined


def _with_blocks(rules: Document, other: Document) -> Document:
    for field in _BLOCKING:
        if other.get(field):
            rules[field] = list(dict.fromkeys([*(rules.get(field) or ()), *other[field]]))
    for store_id, theirs in other.get("stores", {}).items():
        if joined := _with_blocks(rules.get("stores", {}).get(store_id, {}), theirs):
            rules.setdefault("stores", {})[store_id] = joined
    return rules
