"""Flags the items that must not be offered for what they are, and says why."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from checkout_rec import limits
from checkout_rec.engine.catalogue import flags as f
from checkout_rec.engine.catalogue.items import padded
from checkout_rec.engine.catalogue.words import is_text
from checkout_rec.engine.live import counts as c
from checkout_rec.engine.live.prices import is_given_away, shop_has_prices
from checkout_rec.engine.live.sales import LiveSales
from checkout_rec.engine.screening.terms import (
    Match,
    OwnTerms,
    is_mixed_category,
    is_plainly_ordinary,
    matches_in_category,
    matches_in_name,
)

FEWEST_FOR_MAJORITY = 3  # restricted items, for a category to count as restricted
MAJORITY_GROUP = "among restricted goods"
_FLAG_OF_KIND = {"restricted": f.RESTRICTED, "not_goods": f.NOT_GOODS}
_FLAG_OF_INFERRED = {"restricted": f.INFERRED_RESTRICTED, "not_goods": f.NOT_GOODS}
_SET_HERE = (
    *(f.RESTRICTED, f.NOT_GOODS, f.OWN_TERM, f.INFERRED_RESTRICTED),
    *(f.AMONG_RESTRICTED, f.UNCHECKED),
)
_NOT_COUNTED = -1
_HAS_WORD = re.compile(r"[^\W\d_]{3}").search


class Cause(NamedTuple):
    kind: str  # "restricted" or "not_goods"
    group: str
    detail: str


class _Wordings(NamedTuple):
    item_id: str
    names: tuple[str, ...]
    cells: tuple[str, ...]


class Screener:
    """Every name and category that an item has ever had counts, so no new one lifts a block."""

    def __init__(self, live: LiveSales) -> None:
        self.own_terms: OwnTerms | None = None
        # By item id, the blocks that were inferred from other items and have been stored since.
        self.inferred: Mapping[str, Cause] = {}
        self._live, self._items = live, live.items
        self._sizes: Counter[str] = Counter()  # of categories
        self._restricted_sizes: Counter[str] = Counter()
        self._restricted_categories: set[str] = set()
        # For each row, how it is counted in those sizes: twice its label, plus one if restricted.
        self._counted = np.zeros(0, np.int64)

    def check(self, rows: Sequence[int]) -> None:
        """Brings the flags of distinct rows in line with their words."""
        items = self._items
        at, flags = np.fromiter(rows, np.int64, len(rows)), items.facts["flags"]
        labels = items.facts["label"][at].tolist()
        by_cells = {
            label: self._flags_in(items.labels[label].cells, matches_in_category)
            for label in set(labels)
        }
        by_names = map(self._flags_of, items.ids.take(rows), items.names.every(rows), strict=True)
        found = [own | by_cells[label] for own, label in zip(by_names, labels, strict=True)]
        flags[at] = flags[at] & ~sum(_SET_HERE) | np.array(found, np.int32)
        flipped = self._count_in_categories(at)
        if flipped:
            has_flipped = [bool(flipped.intersection(label.categories)) for label in items.labels]
            at = np.union1d(at, items.rows_labelled(np.array(has_flipped)))
        self._flag_by_category(at)

    def causes(self, among: Sequence[int] | None = None) -> Iterator[tuple[int, Cause]]:
        """Each screened row, once for each kind of cause. It only reads."""
        items, counts = self._items, self._live.counts
        size = min(len(items), len(counts.items))  # both may be growing
        at = np.arange(size) if among is None else np.array(among, int)
        flags, prices = items.facts["flags"][at], items.facts["price"][at]
        is_suspect = (flags & f.SCREENED > 0) | (counts.items[at, c.GIVEN_AWAY] > 0) | (prices == 0)
        rows = at[is_suspect & (flags & f.MERGED == 0)].tolist()
        has_prices = shop_has_prices(counts)
        for row, wordings in zip(rows, self._wordings(rows), strict=True):
            causes = [*self._causes_in(wordings), *self._majority_causes(row)]
            if has_prices and is_given_away(items.facts, counts.items, row):
                causes.append(Cause("not_goods", "zero prices", "its price is 0"))
            yield from ((row, cause) for cause in {c.kind: c for c in reversed(causes)}.values())

    def unstored_inferences(self) -> dict[str, Cause]:
        """Blocks by a category's majority, which more ordinary items in it would undo."""
        flags = self._items.facts["flags"][: len(self._items)]
        settled = f.RESTRICTED | f.INFERRED_RESTRICTED | f.MERGED
        rows = np.flatnonzero(flags & (f.AMONG_RESTRICTED | settled) == f.AMONG_RESTRICTED)
        return {
            self._items.ids[row]: cause
            for row in rows.tolist()
            for cause in self._majority_causes(row)
            if self._items.ids[row] not in self.inferred
        }

    def _wordings(self, rows: Sequence[int]) -> Iterator[_Wordings]:
        items = self._items
        for item_id, names, cells in zip(
            items.ids.take(rows), items.names.every(rows), items.cells.every(rows), strict=True
        ):
            yield _Wordings(item_id, names or _as_name(item_id), cells)

    def _flags_of(self, item_id: str, names: tuple[str, ...]) -> int:
        flags = self._flags_in(names or _as_name(item_id), matches_in_name)
        if cause := self.inferred.get(item_id):
            flags |= _FLAG_OF_INFERRED[cause.kind]
        return flags

    def _flags_in(self, texts: tuple[str, ...], built_in: Callable[[str], Iterable[Match]]) -> int:
        flags = f.NOT_GOODS if _are_too_many(texts) else 0
        for text in texts:
            for match in built_in(text):
                flags |= _FLAG_OF_KIND[match.kind]
            if self.own_terms and self.own_terms.match(text):
                flags |= f.OWN_TERM
        return flags

    def _causes_in(self, item: _Wordings) -> Iterator[Cause]:
        for field, texts, built_in in (
            ("name", item.names, matches_in_name),
            ("category", item.cells, matches_in_category),
        ):
            for place, text in enumerate(texts):
                own: Match | None = self.own_terms.match(text) if self.own_terms else None
                for kind, group, term in (*built_in(text), *filter(None, [own])):
                    whose = "its other" if place else "its"
                    yield Cause(kind, group, f'"{term}" in {whose} {field}, "{text}"')
        if cause := self.inferred.get(item.item_id):
            yield cause
        if _are_too_many(item.names) or _are_too_many(item.cells):
            yield Cause("not_goods", "open prices", "it has had too many names to be one product")

    def _majority_causes(self, row: int) -> Iterator[Cause]:
        if self._items.facts["flags"][row] & f.AMONG_RESTRICTED:
            names = self._items.labels[self._items.facts["label"][row]].categories
            for name in sorted(self._restricted_categories.intersection(names))[:1]:
                yield Cause("restricted", MAJORITY_GROUP, f'most items in "{name}" are restricted')

    def _count_in_categories(self, rows: np.ndarray) -> set[str]:
        """Gives the categories that have become restricted, or have ceased to be."""
        items = self._items
        if len(self._counted) < len(items.facts):
            self._counted = padded(self._counted, len(items.facts), _NOT_COUNTED)
        flags, old = items.facts["flags"][rows], self._counted[rows]
        new = 2 * items.facts["label"][rows] + (flags & f.RESTRICTED > 0)
        self._counted[rows] = new = np.where(flags & f.MERGED, _NOT_COUNTED, new)
        changes = Counter(new.tolist())
        changes.subtract(old.tolist())
        touched = set()
        for counted, change in changes.items():
            if change and counted != _NOT_COUNTED:
                for name in items.labels[counted // 2].categories:
                    self._sizes[name] += change
                    self._restricted_sizes[name] += change * (counted % 2)
                    touched.add(name)
        flipped = {
            name
            for name in touched
            if self._is_mostly_restricted(name) != (name in self._restricted_categories)
        }
        self._restricted_categories = self._restricted_categories ^ flipped
        return flipped

    def _is_mostly_restricted(self, category: str) -> bool:
        restricted = self._restricted_sizes[category]
        is_most = restricted >= FEWEST_FOR_MAJORITY and 2 * restricted > self._sizes[category]
        return is_most and not is_mixed_category(category)

    def _flag_by_category(self, rows: np.ndarray) -> None:
        items, flags = self._items, self._items.facts["flags"]
        flags[rows] &= ~f.AMONG_RESTRICTED
        if not self._restricted_categories:
            return
        labels = items.facts["label"][rows]
        restricted = [
            label
            for label in np.unique(labels).tolist()
            if not self._restricted_categories.isdisjoint(items.labels[label].categories)
        ]
        among = rows[np.isin(labels, restricted) & (flags[rows] & f.RESTRICTED == 0)]
        is_spared = np.fromiter(map(is_plainly_ordinary, items.names.take(among.tolist())), bool)
        flags[among[~is_spared]] |= f.AMONG_RESTRICTED


def _as_name(item_id: str) -> tuple[str, ...]:
    """An item without a name is judged by its id, but a code such as PLU 12 is no open price."""
    if is_text(item_id):
        return (item_id,)
    matches = matches_in_name(item_id) if _HAS_WORD(item_id) else ()
    return (item_id,) if any(match.kind == "restricted" for match in matches) else ()


def _are_too_many(wordings: tuple[str, ...]) -> bool:
    """Further ones are not remembered, so the item cannot be screened."""
    return len(wordings) > limits.WORDINGS
