"""Gives each item a row, and keeps the facts about it that kernels read."""

from collections.abc import Iterable, Sequence
from itertools import chain, compress
from typing import NamedTuple

import numpy as np

from checkout_rec.catalogue import Aliases, Listing
from checkout_rec.engine.catalogue import flags as f
from checkout_rec.engine.catalogue.hot_drinks import is_hot_drink
from checkout_rec.engine.catalogue.wording import Wording
from checkout_rec.engine.catalogue.words import is_text
from checkout_rec.ids import text_key
from checkout_rec.kernels import direct, kernel, prefetch
from checkout_rec.models.context import NO_CATEGORY
from checkout_rec.models.item_statistics import code_of, name_word
from checkout_rec.models.key_table import (
    MISSING,
    first_slot,
    key_table,
    put_rows,
    row_of,
    rows_of,
    with_room,
)
from checkout_rec.models.texts import Texts
from checkout_rec.receipts import Line, category_names

# What kernels read about an item.
FACTS = np.dtype(
    [
        ("code", "f8"),
        ("group", "i8"),  # the key of its main category, or its own if it has none
        ("product", "i8"),  # the key of its parent in the catalogue, or its own
        ("name", "i4"),
        ("label", "i4"),  # the number of its Label
        ("price", "f4"),  # the catalogue's, as is the cost
        ("cost", "f4"),
        ("flags", "i4"),
        ("is_hot_drink", "?"),
    ],
    align=True,
)
NO_PRICE = -1.0
_MOST_SHOWN = 10_000


class Label(NamedTuple):
    """The categories of an item. Many items share one."""

    cell: str  # such as "Dairy|Organic"
    other_cells: tuple[str, ...]  # that it has had besides
    categories: tuple[str, ...]  # every name in those
    main_category: int  # its row in the model
    key: int = 0  # of the first name in `cell`, which needs no model; 0 if there is none

    @property
    def cells(self) -> tuple[str, ...]:
        return (self.cell, *self.other_cells) if self.cell else self.other_cells


def padded(array: np.ndarray, rows: int, fill: object = 0) -> np.ndarray:
    longer = np.zeros((rows, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    if fill:
        longer[len(array) :] = fill
    return longer


@direct
@kernel
def _distinct_rows(table: np.ndarray, keys: np.ndarray, marks: np.ndarray) -> np.ndarray:
    rows, found = np.empty(len(keys), np.int32), 0
    for key in keys:
        prefetch(table, first_slot(table, key))
    for key in keys:
        row = row_of(table, key)
        if row != MISSING and not marks[row]:
            rows[found], marks[row] = row, True
            found += 1
    for row in rows[:found]:
        marks[row] = False
    return rows[:found]


class Items:
    """Arrays have spare rows, and are replaced when those run out."""

    def __init__(self, ids: Texts | Sequence[str] = (), categories: Sequence[str] = ("",)) -> None:
        """The first rows are `ids`, in order, so that a model's rows need no translating."""
        self.categories = list(categories)
        self.category_rows = {name: row for row, name in enumerate(categories)}
        self.labels = [Label("", (), (), NO_CATEGORY)]
        self._label_numbers: dict[tuple[str, ...], int] = {(): 0}
        self.aliases = Aliases()
        self.has_parents = False
        # By key, the rows of codes that now mean another item, whose row the table gives for them.
        self._merged: dict[int, int] = {}
        # By a barcode's key, the row of the item that it means.
        self._barcodes, self._barcode_count = key_table(np.zeros(0, np.int64)), 0
        self._shown: dict[int, tuple[str, str | None, str | None, float | None]] = {}
        self._members: dict[str, list[np.ndarray]] = {}
        self.ids, self.image_urls = Texts.of([]), Texts.of([])
        self.names, self.cells = Wording(), Wording()  # a cell names the categories
        self._prices = np.zeros(0)  # the catalogue's, exactly
        self.keys = np.zeros(0, np.int64)
        self.table = key_table(self.keys)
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

    def unknown(self, codes: Iterable[str]) -> list[str]:
        """The ids and barcodes that mean no item, each once. Another thread may run it."""
        distinct = list(dict.fromkeys(codes))
        rows = self.find(list(map(self.aliases, distinct)) if self.aliases else distinct)
        return [code for code, row in zip(distinct, rows.tolist(), strict=True) if row == MISSING]

    def known_by_key(self, keys: np.ndarray) -> np.ndarray:
        rows = rows_of(self.table, keys)
        return rows[rows != MISSING]

    def scanned(self, codes: Sequence[str], marks: np.ndarray) -> np.ndarray:
        """The rows that ids or barcodes mean, each once. `marks` is scratch, all False."""
        ids = list(map(self.aliases, codes)) if self.aliases else codes
        return _distinct_rows(self.table, self.keys_of(ids), marks)

    def add(self, ids: Sequence[str]) -> np.ndarray:
        """The rows of distinct ids, made where they are new."""
        keys = self.keys_of(ids)
        rows = rows_of(self.table, keys)
        if MISSING in rows.tolist():  # quicker than NumPy for one receipt
            new = np.flatnonzero(rows == MISSING)
            rows[new] = len(self) + np.arange(len(new))
            new_ids = [ids[at] for at in new.tolist()]
            self._number(new_ids, keys[new])
            self.ids = self.ids.edited(rows[new].tolist(), new_ids)
        return rows

    def listed_price(self, row: int) -> float | None:
        return None if self.facts["price"].item(row) == NO_PRICE else self._prices.item(row)

    def shown(self, row: int) -> tuple[str, str | None, str | None, float | None]:
        """The id, name, image and listed price. The same few items are offered again and again."""
        if row not in self._shown:
            if len(self._shown) >= _MOST_SHOWN:
                self._shown.clear()
            image_url = self.image_urls[row] or None
            self._shown[row] = self.ids[row], self.names[row], image_url, self.listed_price(row)
        return self._shown[row]

    def rows_in(self, category: int) -> np.ndarray:
        """The rows of the items in a category, whether or not it is their main one."""
        if not self._members:
            labels = self.facts["label"][: len(self)]
            order = np.argsort(labels, kind="stable").astype(np.int32)
            groups = np.split(order, np.bincount(labels, minlength=len(self.labels)).cumsum()[:-1])
            for label, rows in zip(self.labels, groups, strict=True):
                for name in category_names(label.cell):
                    self._members.setdefault(name, []).append(rows)
        return np.concatenate(self._members.get(self.categories[category], [self.category_of[:0]]))

    def rows_labelled(self, labels: np.ndarray) -> np.ndarray:
        """`labels` has a bool for each."""
        return np.flatnonzero(labels[self.facts["label"][: len(self)]]).astype(np.int32)

    def reworded(self, rows: list[int], lines: Iterable[Line]) -> list[tuple[int, Line]]:
        """The lines that say something else than their items' latest receipts."""
        return [
            (row, line)
            for row, line in zip(rows, lines, strict=True)
            if self.cells.differs(row, line.category) or self.names.differs(row, line.name)
        ]

    def describe(self, row: int, line: Line, *, is_latest: bool) -> bool:
        """Takes what a receipt says, and gives whether the row needs `index`."""
        is_renamed = self.names.hear(row, line.name, is_latest)
        return self.cells.hear(row, line.category, is_latest) or is_renamed

    def note_first_sale(self, row: int, line: Line) -> None:
        """An item that sells without a name is judged by its id, also once it has got one."""
        if not line.name and is_text(item_id := self.ids[row]):
            self.names.remember(row, item_id)

    def describe_all(self, names: Wording, cells: Wording) -> None:
        """Before any catalogue is taken."""
        self.names, self.cells = names, cells
        self.index(range(len(self)))

    def take_listings(self, listed: Sequence[Listing]) -> list[int]:
        """Takes distinct items' entries in the catalogue, without their codes. Gives their rows."""
        ids = [item.item_id for item in listed]
        if self._merged:  # a former barcode gets its own row back
            self._unmerge(self.keys_of(ids))
        rows: list[int] = (at := self.add(ids)).tolist()
        self.names.set_listed(rows, [item.name for item in listed])
        self.cells.set_listed(rows, [item.category for item in listed])
        for row, item in zip(rows, listed, strict=True):
            for name in item.other_names:
                self.names.remember(row, name)
            for cell in item.other_categories:
                self.cells.remember(row, cell)
        self.image_urls = self.image_urls.edited(rows, [item.image_url for item in listed])
        prices = [NO_PRICE if item.price is None else item.price for item in listed]
        self._prices[at] = self.facts["price"][at] = np.array(prices)
        self.facts["cost"][at] = [item.cost or 0 for item in listed]
        self.facts["product"][at] = self.keys[at]
        if parents := {
            row: i.parent_id for row, i in zip(rows, listed, strict=True) if i.parent_id
        }:
            self.facts["product"][list(parents)] = self.keys_of(list(parents.values()))
            self.has_parents = True
        # Imports note the parents of sizes, which is no sign that they are still on sale.
        is_listed = [
            not item.is_withdrawn
            and (not item.parent_id or item != Listing(item.item_id, parent_id=item.parent_id))
            for item in listed
        ]
        is_inactive = np.array([not item.active for item in listed])
        kept = self.facts["flags"][at] & ~(f.INACTIVE | f.IN_CATALOGUE)
        self.facts["flags"][at] = (
            kept | f.IN_CATALOGUE * np.array(is_listed) | f.INACTIVE * is_inactive
        )
        self.index(rows)
        return rows

    def make_room(self, items: int, barcodes: int) -> None:
        """For so many more. A thread may run it beside requests, though not beside an edit."""
        self.table = with_room(self.table, _with_spare(len(self) + items))
        self._barcodes = with_room(self._barcodes, self._barcode_count + barcodes)

    def index_barcodes(self, barcodes: Sequence[str]) -> None:
        """For those whose meaning has changed."""
        self._barcode_count += len(barcodes)
        self._barcodes = with_room(self._barcodes, self._barcode_count)
        rows = self.find(self.aliases.owners(barcodes))  # no item has the id ""
        put_rows(self._barcodes, self.keys_of(barcodes), rows.astype(np.int64))

    def keys_meant_by(self, barcode_keys: np.ndarray) -> np.ndarray:
        """The keys of the items that have these barcodes."""
        rows = rows_of(self._barcodes, barcode_keys)
        return self.keys[rows[rows != MISSING]]

    def follow_aliases(self, codes: Sequence[str]) -> list[int]:
        """Merges the rows of codes that mean another item into that item's, and parts the rest.

        Histories recorded before a barcode was listed then count for its item at once. Gives the
        rows that have changed.
        """
        keys = self.keys_of(codes)
        changed = self._unmerge(keys)
        rows = rows_of(self.table, keys)
        for at in np.flatnonzero(rows != MISSING).tolist():
            if (item_id := self.aliases(codes[at])) != codes[at]:
                key, row = keys.item(at), rows.item(at)
                target = self.find([item_id]).item()
                self._merged[key] = row
                put_rows(self.table, np.array([key]), np.array([target]))
                self.facts["flags"][row] |= f.MERGED
                self.names.inherit(target, row)
                self.cells.inherit(target, row)
                changed += row, target
        self.index(changed)
        return changed

    def _unmerge(self, keys: np.ndarray) -> list[int]:
        rows = [self._merged.pop(key) for key in self._merged.keys() & keys.tolist()]
        put_rows(self.table, self.keys[rows], np.array(rows, np.int64))
        self.facts["flags"][rows] &= ~f.MERGED
        return rows

    def index(self, rows: Sequence[int]) -> None:
        """Brings their facts in line with their names and categories."""
        if not rows:
            return
        at, (cells, places) = np.fromiter(rows, np.int64), self.cells.grouped(rows)
        # An item with only earlier categories is in none now.
        numbers = [
            self._label_number(every if shown or not every else ("", *every))
            for shown, every in cells
        ]
        labels, place = [self.labels[number] for number in numbers], np.array(places)
        self.facts["label"][at] = np.array(numbers)[place]
        self.category_of[at] = np.array([label.main_category for label in labels])[place]
        groups = np.array([label.key for label in labels], np.int64)[place]
        self.facts["group"][at] = np.where(groups, groups, self.keys[at])
        self._members.clear()
        self._shown.clear()
        names = self.names.take(rows)
        words = np.fromiter(map(name_word, names), np.int32, len(names))
        is_renamed = words != self.facts["name"][at]
        self.facts["name"][at] = words
        renamed = compress(names, is_renamed.tolist())
        self.facts["is_hot_drink"][at[is_renamed]] = list(map(is_hot_drink, renamed))

    def _label_number(self, cells: tuple[str, ...]) -> int:
        if cells not in self._label_numbers:
            names = list(map(category_names, cells))
            # A till's own word for a category, which no model knows, must not orphan the item.
            known = (self.category_rows.get(each[0]) for each in names if each)
            main = next((row for row in known if row is not None), NO_CATEGORY)
            every_name = tuple(dict.fromkeys(chain(*names)))
            self._label_numbers[cells] = len(self.labels)
            key = text_key(f"category:{every_name[0].casefold()}") if names[0] else 0
            self.labels.append(Label(cells[0], cells[1:], every_name, main, key))
        return self._label_numbers[cells]

    def _number(self, ids: Sequence[str], keys: np.ndarray) -> None:
        """Gives the ids the rows after the last."""
        start, end = len(self), len(self) + len(ids)
        if end > len(self.keys):
            self._reserve(end)
        self.keys[start:end] = keys
        self.facts["group"][start:end] = self.facts["product"][start:end] = keys
        self.facts["code"][start:end] = list(map(code_of, ids))
        self.facts["price"][start:end] = NO_PRICE
        put_rows(self.table, keys, np.arange(start, end))

    def _reserve(self, rows: int) -> None:
        room = _with_spare(rows)
        self.table = with_room(self.table, room)
        self.keys, self.facts = padded(self.keys, room), padded(self.facts, room)
        self.category_of, self._prices = padded(self.category_of, room), padded(self._prices, room)


def _with_spare(rows: int) -> int:
    return rows + max(rows // 32, 512)
