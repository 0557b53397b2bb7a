"""Keeps what may be offered up to date: the catalogue, screening, rules and stock."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

import numpy as np

from checkout_rec.catalogue import Listing
from checkout_rec.engine.catalogue import flags as f
from checkout_rec.engine.rules.compiler import PolicyCompiler
from checkout_rec.engine.rules.prepared import NO_ITEMS, ItemList, PreparedRules
from checkout_rec.engine.rules.promotions import NO_ROWS
from checkout_rec.engine.screening.screener import Cause, Screener
from checkout_rec.engine.state import EngineState
from checkout_rec.models.context import SEASON
from checkout_rec.receipts import AGE_RESTRICTED, category_names
from checkout_rec.rules import Rules

_CHECKED_AT_ONCE = 20_000  # so that a large catalogue is never all in memory as objects
_CHECKED_FIRST = 20_000


class Assortment:
    def __init__(self, state: EngineState) -> None:
        self._state, self._items = state, state.items
        self._screener = Screener(state.live)
        self.policies = PolicyCompiler(state.live)
        # The rows that are still to be checked after a change of terms or of weighed goods' codes.
        self._backlog, self._has_new_terms, self._has_new_prefixes = NO_ROWS, False, False

    def set_rules(self, rules: Rules) -> None:
        self.apply_rules(PreparedRules(rules))
        self.check_backlog()

    def apply_rules(self, rules: PreparedRules) -> None:
        """It is quick. An item that new terms may match is not offered until `check_backlog`."""
        before, items = self.policies.rules, self._items
        self.policies.set_rules(rules)
        self._screener.own_terms = rules.own_terms
        if before is None or rules.terms - before.terms:
            items.facts["flags"][: len(items)] |= f.UNCHECKED
        if before is None or rules.terms != before.terms:
            self._has_new_terms = True
            self._check_every_item()

    def has_backlog(self) -> bool:
        return len(self._backlog) > 0

    def check_backlog(self, most: int | None = None) -> None:
        """Checks so many of the items that wait, the best sellers first."""
        items, due = self._items, self._backlog[:most]
        self._backlog = self._backlog[len(due) :]
        for start in range(0, len(due), _CHECKED_AT_ONCE):
            rows = due[start : start + _CHECKED_AT_ONCE].tolist()
            merged = items.follow_aliases(items.ids.take(rows)) if self._has_new_prefixes else []
            changed = {*rows, *merged} if self._has_new_terms else set(merged)
            self.items_changed(list(changed), has_new_codes=bool(merged))
        self._has_new_terms &= self.has_backlog()
        self._has_new_prefixes &= self.has_backlog()

    def set_stock(self, store_id: str, out: ItemList, restocked: ItemList = NO_ITEMS) -> None:
        """`restocked` are in this store, though they are out of stock for all stores."""
        self.policies.set_stock(store_id, out, restocked)

    def set_inferred(self, causes: Mapping[str, Cause]) -> None:
        new = list(causes.keys() - self._screener.inferred.keys())
        self._screener.inferred = causes
        self.items_changed(list(set(self._items.known(new).tolist())))

    def take_listings(self, catalogue: Iterable[Listing]) -> None:
        """Takes entries of the catalogue. New prefixes of weighed goods need `check_backlog`."""
        items, listings = self._items, iter(catalogue)
        while some := list(islice(listings, _CHECKED_AT_ONCE)):
            rows, ids = items.take_listings(some), [item.item_id for item in some]
            barcodes, prefixes = self._items.aliases.update(some)
            items.index_barcodes(barcodes)
            merged = items.follow_aliases(list(dict.fromkeys(barcodes + ids)))
            self.items_changed(list({*rows, *merged}), has_new_codes=bool(barcodes or prefixes))
            if prefixes:
                self._has_new_prefixes = True
                self._check_every_item()

    def _check_every_item(self) -> None:
        every = np.arange(len(self._items), dtype=np.int32)
        best = self._state.live.best_sellers(every, _CHECKED_FIRST)
        self._backlog = np.concatenate((best, np.delete(every, best)))

    def items_changed(self, rows: list[int], *, has_new_codes: bool = False) -> None:
        if rows:
            self._state.items_changed()
            if self.policies.rules:  # or else loading them will check every item
                self._screener.check(rows)
            self.policies.items_changed()
        if has_new_codes:
            self.policies.forget()

    def unknown_names(self, rules: Rules) -> list[str]:
        return self.policies.unknown_names(rules)

    def unstored_inferences(self) -> dict[str, Cause]:
        return self._screener.unstored_inferences()

    def categories(self) -> list[str]:
        """Those that items have now. Another thread may run it."""
        items = self._items
        labels = np.unique(items.facts["label"][: len(items)]).tolist()
        names = {name for label in labels for name in category_names(items.labels[label].cell)}
        return sorted(names - {AGE_RESTRICTED}, key=str.casefold)

    def screening_of(self, rows: list[int]) -> dict[int, list[dict[str, str]]]:
        found: dict[int, list[dict[str, str]]] = {}
        for row, (kind, group, cause) in self._screener.causes(rows):
            found.setdefault(row, []).append({"kind": kind, "group": group, "cause": cause})
        return found

    def screened(self) -> list[dict[str, Any]]:
        """What screening keeps out of offers, best sellers first. Another thread may run it."""
        items, prepared = self._items, self.policies.rules
        rules = prepared.rules if prepared else Rules()
        exempt = set(map(self._items.aliases, rules.exempt_items))
        sales = self._state.live.counts.items[:, SEASON]
        return [
            {"item_id": items.ids[row], "name": items.names[row], "category": items.cells[row]}
            | {"kind": kind, "group": group, "cause": cause}
            | {"blocked": not (items.ids[row] in exempt or is_allowed)}
            for row, (kind, group, cause) in sorted(
                self._screener.causes(), key=lambda found: -sales[found[0]]
            )
            for is_allowed in [kind == "restricted" and rules.allow_restricted]
        ]
