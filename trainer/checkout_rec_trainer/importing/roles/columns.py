"""What a sample of a column holds, and how two columns go together."""

import re
from functools import cached_property

import numpy as np
import polars as pl

from checkout_rec_trainer.importing.numbers import likely_numbers
from checkout_rec_trainer.importing.times import days_of, hold_dates, hold_times_of_day

EMPTY = -1
MOSTLY = 0.9  # of the cells; the rest may be totals rows and mistakes
_CODE = r"^[^\s]*([\d_@][^\s]*|[A-Z]-[A-Z][^\s]*)$|^[A-Z]+$"
_NUMBERED_CODE = r"^(0\d|[A-Za-z]+\d+$)"  # such as 0017 and SKU17, which could pass for numbers
_UNIT = r"(?i)\d ?(kg|g|lbs?|oz|m?l|pcs?|pieces?|ea|each|x|stk?|szt|uds?|шт|кг)\.?$"


class Column:
    def __init__(self, at: int, header: str, cells: pl.Series) -> None:
        self.at, self.header, text = at, header, cells.cast(pl.String)
        self.values = text.drop_nulls().unique(maintain_order=True)
        places = pl.Series(np.arange(len(self.values)))
        # For each row, its value's place in `values`.
        self.codes = text.replace_strict(self.values, places, default=EMPTY).to_numpy()
        self.filled = float(np.mean(self.codes != EMPTY))

    def __len__(self) -> int:
        return len(self.values)

    def share(self, holds: pl.Series) -> float:
        """Of the filled cells, given a bool for each value."""
        return float(holds.fill_null(False).to_numpy()[self.codes[self.codes != EMPTY]].mean())

    @cached_property
    def is_date(self) -> bool:
        return hold_dates(self.values.gather(self.codes[self.codes != EMPTY]))

    @cached_property
    def is_clock(self) -> bool:
        return hold_times_of_day(self.values)

    @cached_property
    def days(self) -> np.ndarray:
        """Codes that are equal on one day."""
        day = days_of(self.values).rank("dense").cast(pl.Int64).fill_null(EMPTY).to_numpy()
        return np.append(day, EMPTY)[self.codes]

    @cached_property
    def numbers(self) -> np.ndarray | None:
        """NaN where a cell is empty; None unless the column holds amounts or could."""
        numbers = likely_numbers(self.values)
        is_code = self.share(self.values.str.contains(_NUMBERED_CODE)) > 1 - MOSTLY
        if is_code or self.share(numbers.is_not_null()) < MOSTLY or self.is_date:
            return None
        return np.append(numbers.to_numpy(), np.nan)[self.codes]

    @cached_property
    def has_decimals(self) -> bool:
        """As money has. A data frame writes whole numbers with .0, so that does not count."""
        is_decimal = self.values.str.contains(r"[.,](\d\d|[1-9])|\p{Sc}")
        return self.numbers is not None and bool(is_decimal.any())

    @cached_property
    def has_units(self) -> bool:
        return self.numbers is not None and self.share(self.values.str.contains(_UNIT)) > 0.5

    @cached_property
    def is_small_number(self) -> bool:
        """As that of a table, a cashier or a party of guests is."""
        return bool(self.values.str.contains(r"^[0-9]{1,2}$").all())

    @cached_property
    def is_code(self) -> bool:
        """It could hold ids: no words with spaces, and so no people's names."""
        is_time = self.is_date or self.is_clock
        return (
            not is_time
            and not self.has_decimals
            and self.share(self.values.str.contains(_CODE)) >= MOSTLY
        )

    @cached_property
    def is_words(self) -> bool:
        has_letters = self.share(self.values.str.contains(r"\p{L}")) >= MOSTLY
        return (
            has_letters
            and not (self.is_code or self.is_date or self.is_clock)
            and self.numbers is None
        )

    def shown(self) -> str:
        examples = ", ".join(re.sub(r"\s", " ", value)[:24] for value in self.values.head(3))
        return f"{self.header!r} ({examples})"


def joined(*codes: np.ndarray) -> np.ndarray:
    """Codes that are equal where all of these are, and empty where any is."""
    together = np.zeros(len(codes[0]), np.int64)
    for each in codes:
        together = np.unique(together * (len(each) + 2) + each, return_inverse=True)[1]
    return np.where(np.min(codes, axis=0) == EMPTY, EMPTY, together)


def filled_down(codes: np.ndarray) -> np.ndarray:
    return codes[np.maximum.accumulate(np.where(codes == EMPTY, 0, np.arange(len(codes))))]


def distinct(codes: np.ndarray) -> int:
    return len(np.unique(codes[codes != EMPTY]))


def neighbours(
    key: np.ndarray, is_known: np.ndarray | bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of rows: each row, and the next one with the same key."""
    rows = np.flatnonzero((key != EMPTY) & is_known)
    rows = rows[np.argsort(key[rows], kind="stable")]
    is_pair = key[rows[1:]] == key[rows[:-1]]
    return rows[:-1][is_pair], rows[1:][is_pair]


def agreement(key: np.ndarray, codes: np.ndarray) -> float:
    """How often two rows with one key have one value. NaN, which fails any test, if none have."""
    one, other = neighbours(key, codes != EMPTY)
    return float(np.mean(codes[one] == codes[other])) if len(one) else np.nan


def determines(key: np.ndarray, codes: np.ndarray) -> bool:
    """Unless the rows show otherwise. A few may differ, since items get renamed."""
    return not agreement(key, codes) < 0.97


def are_twins(one: Column, other: Column) -> bool:
    """Each value of one stands for one value of the other."""
    return len(one) == len(other) == distinct(joined(one.codes, other.codes))
