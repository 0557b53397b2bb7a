"""Turns a merchandiser's rules and the stock into what one store's requests need."""

from collections import defaultdict
from collections.abc import Set
from dataclasses import dataclass, field
from math import inf, log

import numpy as np

from checkout_rec.engine.catalogue import flags as f
from checkout_rec.engine.live.sales import LiveSales
from checkout_rec.engine.rules.eligibility import (
    ALLOWED,
    BLOCKED,
    ONCE_BLOCKED,
    EligibilityFilter,
    ListFilter,
)
from checkout_rec.engine.rules.pins_and_boosts import BestSellers, InForce, PinOrBoost, in_force
from checkout_rec.engine.rules.prepared import (
    NO_ITEMS,
    ItemList,
    Lists,
    PreparedRules,
    category_key,
    joined,
)
from checkout_rec.ids import text_key
from checkout_rec.models.key_table import MISSING
from checkout_rec.receipts import category_names
from checkout_rec.rules import DEFAULT_STRATEGY, Boost, Pin, Rules, StoreRules

NO_ROWS = np.zeros(0, np.int32)
EVERY_STORE = ""  # stock that names no store holds in all
LONGEST_SHORTLIST = 512
BOOSTED_OF_CATEGORY = 24
_CACHED_STORES = 10_000
_NO_RULES = StoreRules()
_NO_LISTS = Lists.of(_NO_RULES)


@dataclass(slots=True)
class Policy:
    eligibility: EligibilityFilter
    strategy: str
    allowed: BestSellers | None  # the allow-list's, scored even if no strategy proposes them
    min_score: float
    max_passes: int | None
    pins_and_boosts: list[PinOrBoost]
    follows_items: bool  # a new or refiled item may change it
    # The filter for `earn`, under the pins that `in_force_at` gave last.
    earning: EligibilityFilter = field(init=False)
    _in_force: InForce | None = None

    @property
    def shortlist(self) -> np.ndarray:
        return self.allowed.rows() if self.allowed else NO_ROWS

    def in_force_at(self, time_ms: int) -> InForce:
        kept = self._in_force
        if kept is None or not kept.holds_at(time_ms):
            kept = self._in_force = in_force(self.pins_and_boosts, time_ms)
            pinned = np.sort(self.eligibility.keys[kept.pinned])
            self.earning = self.eligibility._replace(refuses_losses=True, pinned=pinned)
        return kept


class PolicyCompiler:
    def __init__(self, live: LiveSales) -> None:
        self.rules: PreparedRules | None = None
        self._live, self._items = live, live.items
        self._out_of_stock: dict[str, ItemList] = {}
        self._restocked: dict[str, ItemList] = {}
        # By category_key, the labels that have the category now, and those that had it once.
        self._labels_now: dict[str, list[int]] = defaultdict(list)
        self._labels_once: dict[str, list[int]] = defaultdict(list)
        self._labels_indexed = 0
        self._policies: dict[str, Policy] = {}
        self.forget()

    def set_rules(self, rules: PreparedRules) -> None:
        self.rules = rules
        self.forget()

    def set_stock(self, store_id: str, out_of_stock: ItemList, restocked: ItemList) -> None:
        self._out_of_stock[store_id], self._restocked[store_id] = out_of_stock, restocked
        if store_id == EVERY_STORE:
            self.forget()
        self._policies.pop(store_id, None)

    def items_changed(self) -> None:
        items = self._items
        if len(items.labels) != self._labels_indexed or items.facts is not self._facts_seen:
            self.forget()
        elif self._follows_items:
            self._policies = {s: p for s, p in self._policies.items() if not p.follows_items}
            self._forget_members()

    def forget(self) -> None:
        """For when the rules, the items' codes or the set of labels have changed."""
        self._policies.clear()
        self._chain: ListFilter | None = None
        self._keys: dict[ItemList, np.ndarray] = {}  # of the lists that all stores share
        self._facts_seen = self._items.facts
        self._index_new_labels()
        self._forget_members()

    def policy(self, store_id: str) -> Policy | None:
        """None until the rules have been loaded."""
        policy = self._policies.get(store_id)
        if policy is None and self.rules is not None:
            if len(self._policies) >= _CACHED_STORES:
                self._policies.clear()
            self._chain = self._chain or self._filter(self.rules.chain)
            policy = self._policies[store_id] = self._policy(self.rules, self._chain, store_id)
            self._follows_items |= policy.follows_items
        return policy

    def open_policy(self) -> Policy:
        """For warming up before the rules have come."""
        return self.policy("") or self._policy(PreparedRules(Rules()), self._filter(_NO_LISTS), "")

    def unknown_names(self, chain: Rules) -> list[str]:
        """The items and categories that rules name but the shop has never had: likely typos.

        It only reads, so another thread may run it.
        """
        item_ids, categories = list(chain.exempt_items), []
        for rules in (chain, *chain.stores.values()):
            item_ids += [*rules.blocked_items, *(rules.allowed_items or ())]
            item_ids += [adjustment.item_id for adjustment in rules.pins if adjustment.item_id]
            item_ids += [adjustment.item_id for adjustment in rules.boosts if adjustment.item_id]
            categories += [*rules.blocked_categories, *(rules.allowed_categories or ())]
            categories += [boost.category for boost in rules.boosts if boost.category]
        item_ids = list(dict.fromkeys(item_ids))
        rows = self._items.find(list(map(self._items.aliases, item_ids)))
        unknown = [item_ids[at] for at in np.flatnonzero(rows == MISSING).tolist()]
        return unknown + [
            name
            for name in dict.fromkeys(categories)
            if not any(
                category_key(name) in known for known in (self._labels_now, self._labels_once)
            )
        ]

    def _forget_members(self) -> None:
        self._best_sellers: dict[object, BestSellers] = {}
        self._named_rows: np.ndarray | None = None
        self._follows_items = False

    def _index_new_labels(self) -> None:
        labels = self._items.labels
        for number in range(self._labels_indexed, len(labels)):
            cell, others = labels[number].cell, labels[number].other_cells
            for index, cells in (self._labels_now, [cell]), (self._labels_once, others):
                names = {
                    category_key(name) for each in cells for name in (*category_names(each), each)
                }
                for name in names - {""}:
                    index[name].append(number)
        self._labels_indexed = len(labels)

    def _policy(self, prepared: PreparedRules, chain_filter: ListFilter, store_id: str) -> Policy:
        items, chain = self._items, prepared.rules
        both = chain.stores.get(store_id, _NO_RULES), chain
        own_lists = prepared.stores.get(store_id, _NO_LISTS)
        own_filter = self._filter(own_lists)
        max_price = min(inf if rules.max_price is None else rules.max_price for rules in both)
        eligibility = EligibilityFilter(
            chain_filter,
            own_filter._replace(blocked=joined(self._sold_out(store_id), own_filter.blocked)),
            self._shared_keys(prepared.exempt),
            f.NOT_GOODS if chain.allow_restricted else f.SCREENED,
            text_key(store_id),
            float(np.float32(max_price)),  # as prices are kept, so that an equal one passes
            chain.allow_unsold,
            items.keys,
            items.facts,
        )
        pins_and_boosts = [self._resolve(pin) for rules in both for pin in rules.pins]
        pins_and_boosts += [self._resolve(boost) for rules in both for boost in rules.boosts]
        allowed = self._allowed(own_lists if own_lists.has_allow_list else prepared.chain)
        return Policy(
            eligibility=eligibility,
            strategy=both[0].default_strategy or chain.default_strategy or DEFAULT_STRATEGY,
            allowed=allowed,
            min_score=max(rules.min_score or 0.0 for rules in both),
            max_passes=min((rules.max_passes for rules in both if rules.max_passes), default=None),
            pins_and_boosts=pins_and_boosts,
            follows_items=bool(allowed)
            or any(adjustment.row == MISSING for adjustment in pins_and_boosts),
        )

    def _sold_out(self, store_id: str) -> np.ndarray:
        keys = self._shared_keys(self._out_of_stock.get(EVERY_STORE, NO_ITEMS))
        if store_id == EVERY_STORE:
            return keys
        if len(restocked := self._restocked.get(store_id, NO_ITEMS).keys(self._items)):
            keys = keys[restocked.searchsorted(keys) == restocked.searchsorted(keys, "right")]
        return joined(keys, self._out_of_stock.get(store_id, NO_ITEMS).keys(self._items))

    def _shared_keys(self, items: ItemList) -> np.ndarray:
        if items not in self._keys:
            self._keys[items] = items.keys(self._items)
        return self._keys[items]

    def _filter(self, lists: Lists) -> ListFilter:
        items = self._items
        labels = np.zeros(len(items.labels), np.uint8)
        labels[_labels_of(lists.allowed_categories, self._labels_now)] |= ALLOWED
        labels[_labels_of(lists.blocked_categories, self._labels_now)] |= BLOCKED
        labels[_labels_of(lists.blocked_categories, self._labels_once)] |= ONCE_BLOCKED
        blocked, allowed = lists.blocked_items.keys(items), lists.allowed_items.keys(items)
        return ListFilter(blocked, allowed, labels, lists.has_allow_list)

    def _allowed(self, lists: Lists) -> BestSellers | None:
        if lists.has_allow_list and lists not in self._best_sellers:
            listed = self._items.known_by_key(lists.allowed_items.keys(self._items))
            rows = np.append(listed, self._rows_in(self._mask_of(lists.allowed_categories)))
            self._best_sellers[lists] = BestSellers(self._live, rows, LONGEST_SHORTLIST)
        return self._best_sellers.get(lists)

    def _resolve(self, rule: Pin | Boost) -> PinOrBoost:
        log_factor = log(rule.factor) if isinstance(rule, Boost) else 0.0
        if rule.item_id is not None:
            row = self._items.find([self._items.aliases(rule.item_id)]).item()
            return PinOrBoost(rule, log_factor, row)
        category = category_key(getattr(rule, "category", ""))
        labels = self._mask_of({category})
        if category not in self._best_sellers:
            rows = self._rows_in(labels)
            self._best_sellers[category] = BestSellers(self._live, rows, BOOSTED_OF_CATEGORY)
        return PinOrBoost(rule, log_factor, MISSING, labels, self._best_sellers[category])

    def _mask_of(self, categories: Set[str]) -> np.ndarray:
        labels = np.zeros(len(self._items.labels), bool)
        labels[_labels_of(categories, self._labels_now)] = True
        return labels

    def _rows_in(self, labels: np.ndarray) -> np.ndarray:
        """The rows with these labels. Only the rows of categories that rules favour are read."""
        if not labels.any():
            return NO_ROWS
        if self._named_rows is None:
            assert self.rules is not None
            named = self._mask_of(self.rules.favoured_categories)
            self._named_rows = self._items.rows_labelled(named)
        return self._named_rows[labels[self._items.facts["label"][self._named_rows]]]


def _labels_of(categories: Set[str], index: dict[str, list[int]]) -> list[int]:
    return [label for name in index.keys() & categories for label in index[name]]
