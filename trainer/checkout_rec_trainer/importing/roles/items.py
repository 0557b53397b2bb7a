"""Which columns say what was sold. An item's code determines its name, and that its category."""

import numpy as np

from checkout_rec_trainer.importing.roles.amounts import (
    find_products,
    is_like_a_quantity,
    is_money,
    is_place,
    steadiness,
)
from checkout_rec_trainer.importing.roles.columns import (
    EMPTY,
    MOSTLY,
    Column,
    agreement,
    are_twins,
    determines,
    distinct,
    joined,
)
from checkout_rec_trainer.importing.roles.reading import Reading, option

# Up to so many codes for each value, a column of words holds names. With more, it holds categories.
_CODES_A_NAME = 1.5


def find_item(reading: Reading) -> None:
    if reading.is_open("item"):
        _choose_code(reading)
    if reading.is_open("name"):
        _choose_name(reading)
    item, name = reading.of("item"), reading.of("name")
    if item and (item.filled >= MOSTLY or not name):
        reading.items = item.codes
    elif name:
        reading.items = name.codes
        _find_variant(reading, name)


def find_category(reading: Reading) -> None:
    item = reading.of("name") or reading.of("item")
    if item is None or not reading.is_open("category"):
        return
    key = (reading.of("item") or item).codes
    fitting = [
        column
        for column in reading.free("category", needs_hint=reading.knows_headers)
        if determines(key, column.codes)
        if reading.hints(column, "category")
        or (
            column.is_words
            and 1 < len(column) < len(item)
            and agreement(item.codes, column.codes) >= 0.97
            and _is_spelled_out(column)
        )
    ]
    hinted = [column for column in fitting if reading.hints(column, "category")]
    # Of several levels the finest says most, and any of them is right.
    reading.choose("category", _finest(hinted or fitting)[:1])


def _of_lines(reading: Reading, role: str) -> list[Column]:
    """Those that differ between most lines of a receipt, and do not just number the rows."""
    rows = len(reading.receipts)
    return [
        column
        for column in reading.free(role, needs_hint=reading.knows_headers)
        if not agreement(reading.receipts, column.codes) > 0.6
        if column.filled >= MOSTLY and not is_place(reading, column)
        if (reading.hints(column, role) or len(column) > 1)
        if len(column) < rows or (column.numbers is None and rows < 50)
    ]


def _choose_code(reading: Reading) -> None:
    """The finest column that could hold ids, unless some words are finer still."""
    columns = _of_lines(reading, "item")
    words = [c for c in _of_lines(reading, "name") if c.is_words]
    name = reading.of("name") or next(iter(_finest(words)), None)
    spelled = [c for c in columns if c.is_code and c.numbers is None]
    numbered = _numbered_codes(reading, columns, [*spelled, *filter(None, [name])])
    codes = [
        column
        for column in (*spelled, *numbered)
        if name is None
        or (len(column) >= len(name) * MOSTLY and determines(column.codes, name.codes))
    ]
    best = _finest([c for c in codes if reading.hints(c, "item")] or codes)
    code = reading.choose("item", [c for c in best if c in spelled] or best)
    if (
        code
        and name
        and code in numbered
        and not reading.hints(code, "item")
        and not _has_money(reading, code)
    ):
        raise reading.doubt([("item", code), ("price", code)])


def _has_money(reading: Reading, code: Column) -> bool:
    """Whether the file has prices besides this column, which could be whole ones."""
    if any(reading.of(role) or reading.is_named(role) for role in ("price", "total")):
        return True
    numeric = (c for c in reading.free("price") if c.numbers is not None and len(c) > 3)
    return any(
        c.has_decimals
        or (
            len(c) > 7
            and not agreement(code.codes, c.codes) < 0.2
            and not is_like_a_quantity(reading, c)
        )
        for c in numeric
    )


def _choose_name(reading: Reading) -> None:
    item = reading.of("item")
    names = [c for c in _of_lines(reading, "name") if c.is_words]
    if item is not None:
        names = [
            column
            for column in names
            if determines(item.codes, column.codes)
            if reading.hints(column, "name")
            or len(item) <= _CODES_A_NAME * len(column)
            or len(names) > 1
        ]
    hinted = [column for column in names if reading.hints(column, "name")]
    if reading.choose("name", _finest(hinted or names), are_twins) is None:
        for column in reading.free("name", needs_hint=True):
            if column.is_words and len(column.header.split()) == 1:
                reading.note(
                    f"{column.header!r} seems to hold people's names, so it is not read. If it "
                    f"holds items' names, add {option('name', column)}."
                )


def _numbered_codes(reading: Reading, columns: list[Column], keys: list[Column]) -> list[Column]:
    """Whole numbers that are no quantity, price or total. `keys` may stand for the item."""
    amounts = {column for product in find_products(reading) for column in product}
    numbers = [c for c in columns if c.is_code and c.numbers is not None]
    numeric = (c for c in reading.columns.values() if c.numbers is not None)
    quantities = [
        c for c in numeric if c is reading.of("quantity") or is_like_a_quantity(reading, c)
    ]
    others = [c for c in numbers if c not in amounts and c not in quantities]

    def is_a_total(column: Column) -> bool:
        items = (key.codes for key in (*keys, *others) if key is not column)
        return any(steadiness(key, column, each).is_total for key in items for each in quantities)

    return [column for column in others if not (is_a_total(column) or is_money(reading, column))]


def _find_variant(reading: Reading, name: Column) -> None:
    """Items that have no code, and one name, may still be several sizes."""
    if reading.is_open("variant"):
        sizes = [c for c in reading.free("variant", needs_hint=True) if c.numbers is None]
        reading.choose("variant", sizes[:1])
    if variant := reading.of("variant"):
        reading.items = np.where(name.codes == EMPTY, EMPTY, joined(name.codes, variant.codes + 1))


def _finest(columns: list[Column]) -> list[Column]:
    return [c for c in columns if distinct(c.codes) == max(map(len, columns))]


def _is_spelled_out(column: Column) -> bool:
    """Unlike units of measure and tax classes."""
    return column.share(column.values.str.len_bytes() > 3) > 0.5
