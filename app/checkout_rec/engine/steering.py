"""Turns a merchandiser's rules and the stock into what one store's requests need."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from math import inf, log

import numpy as np

from checkout_rec.engine.eligibility import ALLOWED, BLOCKED, SCREENED_OUT, Filter, Gate
from checkout_rec.engine.items import Items
from checkout_rec.engine.live import Live
from checkout_rec.engine.pushes import InForce, Push, in_force
from checkout_rec.engine.screening import NOT_GOODS, any_matches, restricted_by
from checkout_rec.ids import text_key
from checkout_rec.models.key_table import MISSING
from checkout_rec.receipts import category_names
from checkout_rec.rules import Boost, Pin, Rules, StoreRules

NO_ROWS = np.zeros(0, np.int32)
EVERY_STORE = ""  # stock that names no store holds in all
LONGEST_SHORTLIST = 512
BOOSTED_OF_CATEGORY = 24
_CACHED_STORES = 10_000
_NO_RULES = StoreRules()


@dataclass(slots=True)
class Policy:
    gate: Gate
    shortlist: np.ndarray  # the best sellers of an allow-list, which strategies might all miss
    min_score: float
    max_passes: int | None
    pushes: list[Push]
    items_seen: int  # how many items there were; 0 if a new one cannot matter
    _in_force: InForce | None = None

    def pushes_at(self, time_ms: int) -> InForce:
        kept = self._in_force
        if kept is None or not kept.since_ms <= time_ms < kept.until_ms:
            kept = self._in_force = in_force(self.pushes, time_ms)
        return kept


class Steering:
    def __init__(self, live: Live) -> None:
        self._live, self._items = live, live.items
        self._rules: Rules | None = None
        self._restricted = restricted_by(None)
        self._exempt: set[str] = set()
        self._out_of_stock: dict[str, Collection[str]] = {}
        self._stock_keys: dict[str, np.ndarray] = {}
        self._policies: dict[str, Policy] = {}
        self._chain: Filter | None = None
        self._forget()

    def set_rules(self, rules: Rules) -> None:
        before, self._rules = self._rules, rules
        self._forget()
        was_exempt, self._exempt = self._exempt, set(map(self._items.aliases, rules.exempt_items))
        if before and (before.allow_restricted, before.restricted_terms) == (
            rules.allow_restricted,
            rules.restricted_terms,
        ):
            self.items_changed(self._items.known(list(was_exempt ^ self._exempt)).tolist())
        else:
            self._restricted = restricted_by(rules.restricted_terms)
            self.items_changed(range(len(self._items)))

    def set_stock(self, store_id: str, out_of_stock: Collection[str]) -> None:
        self._out_of_stock[store_id] = out_of_stock
        self._stock_keys[store_id] = self._keys(out_of_stock)
        if store_id == EVERY_STORE:
            self._policies.clear()
        self._policies.pop(store_id, None)

    def aliases_changed(self) -> None:
        for store_id, out_of_stock in self._out_of_stock.items():
            self.set_stock(store_id, out_of_stock)
        if self._rules:
            self.set_rules(self._rules)

    def items_changed(self, rows: Sequence[int]) -> None:
        if self._rules is None:
            return
        items, aliases = self._items, self._items.aliases
        screens = (NOT_GOODS,) if self._rules.allow_restricted else (NOT_GOODS, self._restricted)
        ids, names = items.ids.take(rows), items.names.take(rows)
        verdicts = any_matches(
            screens,
            [name or item_id for name, item_id in zip(names, ids, strict=True)],
            items.cells.take(rows),
            items.names.others(rows),
            items.cells.others(rows),
        )
        verdicts &= ~np.fromiter(map(self._exempt.__contains__, ids), bool)
        if aliases:
            verdicts |= np.fromiter((aliases(item_id) != item_id for item_id in ids), bool)
        flags, at = items.facts["flags"], np.fromiter(rows, np.int64, len(rows))
        flags[at] = flags[at] & ~SCREENED_OUT | verdicts * SCREENED_OUT
        if len(items.labels) != self._labels_seen or items.facts is not self._facts_seen:
            self._forget()

    def policy(self, store_id: str) -> Policy | None:
        """None until the rules have been loaded."""
        policy = self._policies.get(store_id)
        if policy is None or 0 < policy.items_seen < len(self._items):
            if self._rules is None:
                return None
            if len(self._policies) >= _CACHED_STORES:
                self._policies.clear()
            self._chain = self._chain or self._filter(self._rules)
            policy = self._policies[store_id] = self._policy(self._rules, self._chain, store_id)
        return policy

    def unknown_names(self, chain: Rules) -> list[str]:
        """The items and categories that rules name but the shop has never had: likely typos."""
        item_ids, categories = list(chain.exempt_items), []
        for rules in (chain, *chain.stores.values()):
            item_ids += [*rules.blocked_items, *(rules.allowed_items or ())]
            item_ids += [push.item_id for push in rules.pins if push.item_id]
            item_ids += [push.item_id for push in rules.boosts if push.item_id]
            categories += [*rules.blocked_categories, *(rules.allowed_categories or ())]
            categories += [boost.category for boost in rules.boosts if boost.category]
        item_ids = list(dict.fromkeys(item_ids))
        rows = self._items.find(list(map(self._items.aliases, item_ids)))
        unknown = [item_ids[at] for at in np.flatnonzero(rows == MISSING).tolist()]
        return unknown + [
            name for name in dict.fromkeys(categories) if not self._labels_of([name], ever=True)
        ]

    def open_policy(self) -> Policy:
        """For warming up before the rules have come."""
        return self.policy("") or self._policy(Rules(), self._filter(_NO_RULES), "")

    def _forget(self) -> None:
        self._policies.clear()
        self._chain = None
        self._labels_named: dict[tuple[str, bool], list[int]] | None = None
        self._labels_seen, self._facts_seen = len(self._items.labels), self._items.facts

    def _policy(self, chain: Rules, chain_filter: Filter, store_id: str) -> Policy:
        items, own = self._items, chain.stores.get(store_id, _NO_RULES)
        both = own, chain
        own_filter = self._filter(own)
        for place in {store_id, EVERY_STORE} & self._stock_keys.keys():
            blocked = np.union1d(own_filter.blocked, self._stock_keys[place])
            own_filter = own_filter._replace(blocked=blocked)
        max_price = min(inf if rules.max_price is None else rules.max_price for rules in both)
        gate = Gate(
            chain_filter,
            own_filter,
            text_key(store_id),
            float(np.float32(max_price)),  # as prices are kept, so that an equal one passes
            chain.allow_unsold,
            items.keys,
            items.facts,
        )
        pushes = [self._push(pin) for rules in both for pin in rules.pins]
        pushes += [self._push(boost) for rules in both for boost in rules.boosts]
        awaits_item = any(push.labels is None and not len(push.rows) for push in pushes)
        return Policy(
            gate=gate,
            shortlist=self._shortlist(own_filter if own_filter.has_allow_list else chain_filter),
            min_score=max(rules.min_score or 0.0 for rules in both),
            max_passes=min((rules.max_passes for rules in both if rules.max_passes), default=None),
            pushes=pushes,
            items_seen=max(len(items), 1) if awaits_item else 0,
        )

    def _filter(self, rules: StoreRules) -> Filter:
        labels = np.zeros(len(self._items.labels), np.uint8)
        labels[self._labels_of(rules.allowed_categories or ())] = ALLOWED
        labels[self._labels_of(rules.blocked_categories, ever=True)] = BLOCKED
        has_allow_list = rules.allowed_items is not None or rules.allowed_categories is not None
        allowed = self._keys(rules.allowed_items or ())
        return Filter(self._keys(rules.blocked_items), allowed, labels, has_allow_list)

    def _shortlist(self, rules: Filter) -> np.ndarray:
        if not rules.has_allow_list:
            return NO_ROWS
        labelled = self._rows_labelled(rules.labels == ALLOWED)
        rows = np.append(self._items.known_by_key(rules.allowed), labelled)
        return self._live.best_sellers(rows, LONGEST_SHORTLIST)

    def _push(self, rule: Pin | Boost) -> Push:
        log_factor = log(rule.factor) if isinstance(rule, Boost) else 0.0
        if rule.item_id is not None:
            return Push(
                rule, self._items.known([self._items.aliases(rule.item_id)]), None, log_factor
            )
        labels = np.zeros(len(self._items.labels), bool)
        labels[self._labels_of([getattr(rule, "category", "")])] = True
        rows = self._live.best_sellers(self._rows_labelled(labels), BOOSTED_OF_CATEGORY)
        return Push(rule, rows, labels, log_factor)

    def _keys(self, item_ids: Iterable[str]) -> np.ndarray:
        return np.sort(Items.keys_of(list(map(self._items.aliases, item_ids))))

    def _labels_of(self, categories: Iterable[str], *, ever: bool = False) -> list[int]:
        """Names match whatever their case, so that a rule for "tobacco" holds for "Tobacco"."""
        if self._labels_named is None:
            self._labels_named = {}
            for (cell, others), label in self._items.labels.items():
                for is_ever, cells in (False, [cell]), (True, [cell, *others]):
                    names = {
                        name for each in cells for name in (*category_names(each), each.strip())
                    }
                    for name in names - {""}:
                        self._labels_named.setdefault((name.casefold(), is_ever), []).append(label)
        named = self._labels_named
        keys = ((name.strip().casefold(), ever) for name in categories)
        return [label for key in keys for label in named.get(key, ())]

    def _rows_labelled(self, labels: np.ndarray) -> np.ndarray:
        if not labels.any():
            return NO_ROWS
        return np.flatnonzero(labels[self._items.facts["label"][: len(self._items)]]).astype(
            np.int32
        )
