"""Changes to the rules, and their history."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, time, timedelta
from typing import Any, Literal
from zoneinfo import ZoneInfo

import orjson

from checkout_rec import limits
from checkout_rec.catalogue import Aliases
from checkout_rec.clock import now_ms
from checkout_rec.compact_json import compact_json
from checkout_rec.engine.screening.screener import Cause
from checkout_rec.errors import UserError
from checkout_rec.rules import Rules, stored_rules
from checkout_rec.service.keys import Key
from checkout_rec.service.timing import moment_of
from checkout_rec.stores.store import Store
from checkout_rec.stores.table_names import RULES, RULES_HISTORY, SCREENED
from checkout_rec.stores.tables import edit_entry

Document = dict[str, Any]
ItemAction = Literal["block", "unblock", "exempt", "unexempt", "sell_out", "restock"]
_LISTS = {"block": "blocked_items", "unblock": "blocked_items"}
_LISTS |= {"exempt": "exempt_items", "unexempt": "exempt_items"}
_INDEX = "revisions"  # beside an entry for each, so that the newest are read without the rest


async def replace_rules(store: Store, rules: Rules, editor: Key, *, expected: int | None) -> int:
    """Gives the new revision. Raises EditConflict if the old one is not the expected one."""
    value = _encoded(rules)
    expect = None if expected is None else {"current": expected}
    revision = await store.put(RULES, {"current": value}, expect=expect)
    await _remember(store, revision, value, editor)
    return revision


async def edit_rules(
    store: Store, change: Callable[[Document], None], editor: Key
) -> tuple[Rules, int]:
    """Applies a change to the stored document, whoever else is editing."""

    def changed(old: bytes | None) -> bytes:
        rules = orjson.loads(old or b"{}")  # not as Rules, which would drop a newer release's
        change(rules)
        return orjson.dumps(rules)

    value, revision = await edit_entry(store, RULES, "current", changed)
    await _remember(store, revision, value or b"{}", editor)
    return (await asyncio.to_thread(stored_rules, value))[0], revision


def add_to(rules: Document, field: str, more: Sequence[str]) -> None:
    if listed := list(dict.fromkeys([*rules.get(field, ()), *more])):
        rules[field] = listed


def act_on_item(
    action: ItemAction,
    item_id: str,
    store_id: str,
    zone: str | None,
    aliases: Aliases,
    rules: Document,
) -> None:
    """`zone` is used if the rules name none. Barcodes that mean the item go with it."""
    own = rules.setdefault("stores", {}).setdefault(store_id, {}) if store_id else rules
    if action in ("block", "exempt"):
        add_to(own, _LISTS[action], [item_id])
    elif action in _LISTS:
        own[_LISTS[action]] = [
            code for code in own.get(_LISTS[action], ()) if aliases(code) != item_id
        ]
    else:
        now = moment_of(now_ms())
        own["sold_out"] = [
            entry
            for entry in own.get("sold_out", ())
            if aliases(entry["item_id"]) != item_id and datetime.fromisoformat(entry["ends"]) > now
        ]
        if action == "sell_out":
            if not (zone := own.get("timezone") or rules.get("timezone") or zone):
                raise UserError(
                    "The day's end is not known. Set the shop's time zone in the rules."
                )
            if len(own["sold_out"]) >= limits.RULES_OF_A_KIND:
                raise UserError(
                    f"{limits.RULES_OF_A_KIND:,} items are sold out already. Set their stock."
                )
            tomorrow = now.astimezone(ZoneInfo(zone)).date() + timedelta(days=1)
            ends = datetime.combine(tomorrow, time(), ZoneInfo(zone))
            own["sold_out"].append({"item_id": item_id, "ends": ends.isoformat()})


async def read_rules(store: Store) -> tuple[Rules, int]:
    value, revision = await store.entry(RULES, "current")
    return (await asyncio.to_thread(stored_rules, value))[0], revision


async def store_inferences(store: Store, causes: Mapping[str, Cause]) -> None:
    """From then on these items stay blocked until the rules exempt them."""
    if causes:
        await store.put(SCREENED, {item: compact_json(cause) for item, cause in causes.items()})


async def rules_history(store: Store, n: int) -> list[dict[str, Any]]:
    """Newest first."""
    revisions = orjson.loads((await store.entry(RULES_HISTORY, _INDEX)).value or b"[]")
    entries = [await store.entry(RULES_HISTORY, str(revision)) for revision in revisions[:n]]
    return [orjson.loads(value) for value, _ in entries if value]


async def _remember(store: Store, revision: int, rules: bytes, editor: Key) -> None:
    change = {
        "revision": revision,
        "time": moment_of(now_ms()),
        "by": editor.name or editor.key_id,
        "rules": orjson.Fragment(rules),
    }
    await edit_entry(store, RULES_HISTORY, str(revision), lambda old: old or orjson.dumps(change))
    await edit_entry(
        store,
        RULES_HISTORY,
        _INDEX,
        lambda old: orjson.dumps(sorted({revision, *orjson.loads(old or b"[]")}, reverse=True)),
    )


def _encoded(rules: Rules) -> bytes:
    return rules.model_dump_json(exclude_defaults=True).encode()
