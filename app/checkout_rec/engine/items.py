"""Gives each item a row, and keeps the facts about it that kernels read."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from checkout_rec.catalogue import Aliases, Listing
from checkout_rec.engine.screening import is_text
from checkout_rec.engine.wording import Wording
from checkout_rec.ids import text_key
from checkout_rec.kernels import direct, loop
from checkout_rec.models.context import NO_CATEGORY
from checkout_rec.models.key_table import MISSING, key_table, put_rows, row_of, rows_of
from checkout_rec.models.texts import Texts
from checkout_rec.models.traits import code_of, name_word
from checkout_rec.receipts import Line, category_names

# What kernels read about an item. `label` is the number of its Label.
FACTS = np.dtype(
    [("code", "f8"), ("name", "i4"), ("label", "i4"), ("price", "f4"), ("flags", "i4")]
)
IN_CATALOGUE = 1
NO_PRICE = -1.0


class Label(NamedTuple):
    cell: str  # such as "Dairy|Organic"
    other_cells: tuple[str, ...]  # from other receipts


def padded(array: np.ndarray, rows: int, fill: object = 0) -> np.ndarray:
    longer = np.zeros((rows, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    if fill:
        longer[len(array) :] = fill
    return longer


@direct
@loop
def _known_rows(table: np.ndarray, keys: np.ndarray, rows: np.ndarray) -> int:
    found = 0
    for key in keys:
        rows[found] = row_of(table, key)
        found += rows[found] != MISSING
    return found


class Items:
    """Arrays have spare rows, and are replaced when those run out."""

    def __init__(self, ids: Texts | Sequence[str] = (), categories: Sequence[str] = ("",)) -> None:
        """The first rows are `ids`, in order, so that a model's rows need no translating."""
        self.categories = list(categories)
        self.category_rows = {name: row for row, name in enumerate(categories)}
        self.labels = {Label("", ()): 0}
        self._main_categories = [NO_CATEGORY]
        self.aliases = Aliases()
        self._merged: list[int] = []
        self._members: dict[str, list[np.ndarray]] = {}
        self.ids, self.image_urls = Texts.of([]), Texts.of([])
        self.names, self.cells = Wording(), Wording()  # a cell names the categories
        self._prices = np.zeros(0)  # the catalogue's, exactly
        self.keys = np.zeros(0, np.int64)
        self.facts = np.zeros(0, FACTS)
        self.category_of = np.zeros(0, np.int32)
        first = list(ids)
        self._reserve(len(first))
        self._number(first, self.keys_of(first))
        self.ids = ids.copy() if isinstance(ids, Texts) else Texts.of(ids)

    def __len__(self) -> int:
        return len(self.ids)

    @staticmethod
    def keys_of(ids: Sequence[str]) -> np.ndarray:
        return np.fromiter(map(text_key, ids), np.int64, len(ids))

    def find(self, ids: Sequence[str]) -> np.ndarray:
        """Each id's row, or MISSING."""
        return rows_of(self.table, self.keys_of(ids))

    def known(self, ids: Sequence[str]) -> np.ndarray:
        """The rows of those ids that have one."""
        return self.known_by_key(self.keys_of(ids))

    def known_by_key(self, keys: np.ndarray) -> np.ndarray:
        rows = np.empty(len(keys), np.int32)
        return rows[: _known_rows(self.table, keys, rows)]

    def add(self, ids: Sequence[str]) -> np.ndarray:
        """The rows of distinct ids, made where they are new."""
        keys = self.keys_of(ids)
        rows = rows_of(self.table, keys)
        if MISSING in rows:
            new = np.flatnonzero(rows == MISSING)
            rows[new] = len(self) + np.arange(len(new))
            new_ids = [ids[at] for at in new.tolist()]
            self._number(new_ids, keys[new])
            self.ids = self.ids.edited(rows[new].tolist(), new_ids)
        return rows

    def listed_price(self, row: int) -> float | None:
        return None if self.facts["price"].item(row) == NO_PRICE else self._prices.item(row)

    def rows_in(self, category: int) -> np.ndarray:
        """The rows of the items in a category, whether or not it is their main one."""
        if not self._members:
            labels = self.facts["label"][: len(self)]
            order = np.argsort(labels, kind="stable").astype(np.int32)
            groups = np.split(order, np.bincount(labels, minlength=len(self.labels)).cumsum()[:-1])
            for (cell, _), rows in zip(self.labels, groups, strict=True):
                for name in category_names(cell):
                    self._members.setdefault(name, []).append(rows)
        return np.concatenate(self._members.get(self.categories[category], [self.category_of[:0]]))

    def reworded(self, rows: list[int], lines: Iterable[Line]) -> list[tuple[int, Line]]:
        """The lines that say something else than their items' latest receipts."""
        return [
            (row, line)
            for row, line in zip(rows, lines, strict=True)
            if self.cells.differs(row, line.category) or self.names.differs(row, line.name)
        ]

    def describe(self, row: int, line: Line, *, is_latest: bool, is_new: bool) -> bool:
        """Takes what a receipt says, and gives whether the row needs `index`."""
        if line.name and not is_new and not self.names[row] and is_text(self.ids[row]):
            self.names.remember(row, self.ids[row])  # by which it has been judged so far
        is_renamed = self.names.hear(row, line.name, is_latest)
        return self.cells.hear(row, line.category, is_latest) or is_renamed

    def describe_all(self, names: Wording, cells: Wording) -> None:
        """Before any catalogue is taken."""
        self.names, self.cells = names, cells
        self.index(range(len(self)))

    def enlist(self, listed: Sequence[Listing]) -> list[int]:
        """Takes distinct items' entries in the catalogue, and gives their rows."""
        rows: list[int] = self.add([item.item_id for item in listed]).tolist()
        self.names.set_listed(rows, [item.name for item in listed])
        self.cells.set_listed(rows, [item.category for item in listed])
        self.image_urls = self.image_urls.edited(rows, [item.image_url for item in listed])
        prices = [NO_PRICE if item.price is None else item.price for item in listed]
        self._prices[rows] = self.facts["price"][rows] = prices
        self.facts["flags"][rows] |= IN_CATALOGUE
        self.index(rows)
        return rows

    def set_aliases(self, aliases: Aliases) -> list[int]:
        """Gives the rows that are, or were until now, another item's code, and those items'."""
        unmerged, self.aliases = self._merged, aliases
        put_rows(self.table, self.keys[unmerged], np.array(unmerged, np.int64))
        self._merged = (
            [row for row, code in enumerate(self.ids) if aliases(code) != code] if aliases else []
        )
        targets = self._point_merged()
        for target, row in zip(targets, self._merged, strict=True):
            self.names.inherit(target, row)
            self.cells.inherit(target, row)
        self.index(targets)
        return [*unmerged, *self._merged, *targets]

    def _point_merged(self) -> list[int]:
        """Histories recorded before a barcode was listed count for its item at once."""
        targets = self.find([self.aliases(self.ids[row]) for row in self._merged])
        put_rows(self.table, self.keys[self._merged], targets.astype(np.int64))
        return targets.tolist()

    def index(self, rows: Sequence[int]) -> None:
        """Brings their facts in line with their names and categories."""
        cells = list(zip(self.cells.take(rows), self.cells.others(rows), strict=True))
        number_of = {label: self._number_of(Label(*label)) for label in dict.fromkeys(cells)}
        labels, at = list(map(number_of.__getitem__, cells)), np.fromiter(rows, np.int64)
        self.facts["label"][at] = labels
        self._members.clear()
        self.facts["name"][at] = list(map(name_word, self.names.take(rows)))
        self.category_of[at] = list(map(self._main_categories.__getitem__, labels))

    def _number_of(self, label: Label) -> int:
        if label not in self.labels:
            self.labels[label] = len(self.labels)
            # A till's own word for a category, which no model knows, must not orphan the item.
            names = (
                name
                for cell in (label.cell, *label.other_cells)
                for name in category_names(cell)[:1]
            )
            known = (self.category_rows[name] for name in names if name in self.category_rows)
            self._main_categories.append(next(known, NO_CATEGORY))
        return self.labels[label]

    def _number(self, ids: Sequence[str], keys: np.ndarray) -> None:
        """Gives the ids the rows after the last."""
        start, end = len(self), len(self) + len(ids)
        if end > len(self.keys):
            self._reserve(end)
        self.keys[start:end] = keys
        self.facts["code"][start:end] = list(map(code_of, ids))
        self.facts["price"][start:end] = NO_PRICE
        put_rows(self.table, keys, np.arange(start, end))

    def _reserve(self, rows: int) -> None:
        room = rows + max(rows // 32, 512)
        self.table = key_table(self.keys[: len(self)], room=room)
        self.keys, self.facts = padded(self.keys, room), padded(self.facts, room)
        self.category_of, self._prices = padded(self.category_of, room), padded(self._prices, room)
        self._point_merged()
