"""Which columns say when a row was sold, and on which receipt."""

import numpy as np
import polars as pl

from checkout_rec_trainer.importing.roles.columns import (
    EMPTY,
    MOSTLY,
    Column,
    agreement,
    are_twins,
    determines,
    distinct,
    filled_down,
    joined,
    neighbours,
)
from checkout_rec_trainer.importing.roles.reading import Reading
from checkout_rec_trainer.importing.times import days_of, hold_dates

_MOST_STORES = 100  # among which a receipt's number may recur, for the contents to show it


def find_time(reading: Reading) -> None:
    if reading.is_open("time"):
        dates = [
            column
            for column in reading.free("time")
            if column.is_date
            or (reading.hints(column, "time") and hold_dates(column.values, as_numbers=True))
        ]
        dates = dates or [c for c in reading.free("receipt", needs_hint=True) if c.is_date]
        # Of a date and the same date with its time of day, the second says more.
        reading.choose("time", sorted(dates, key=len, reverse=True), _have_equal_days)
    time = reading.of("time")
    has_clock = time is None or time.values.str.contains(r":\d*[1-9]").any()
    if not has_clock and not reading.of("clock") and len(reading.sample.columns["time"]) == 1:
        reading.choose("clock", (c for c in reading.free("time") if c.is_clock), are_twins)


def _have_equal_days(one: Column, other: Column) -> bool:
    return {*days_of(one.values)} == {*days_of(other.values)}


def find_receipt(reading: Reading) -> None:
    """A receipt's number groups rows that share a time, and does not recur as a customer does."""
    time, clock = reading.of("time"), reading.of("clock")
    if time is None:
        return
    days = filled_down(time.days)
    moments = filled_down(joined(time.codes, clock.codes) if clock else time.codes)
    if reading.is_open("receipt"):
        candidates = [
            c for c in reading.free("receipt") if c.is_code and c.filled >= MOSTLY * time.filled
        ]
        found = {c.at: _receipts_by(reading, c, days, moments) for c in candidates}
        sizes = {at: receipts for at, (receipts, _) in found.items()}
        grouping = [c for c in candidates if distinct(days) <= sizes[c.at] < len(days)]
        if reading.of("customer") and not any(reading.hints(c, "receipt") for c in grouping):
            grouping = [c for c in grouping if sizes[c.at] > distinct(days)]
        finest = [c for c in grouping if sizes[c.at] == max(sizes[c.at] for c in grouping)]
        # One that numbers the rows will do, since rows that share a second are joined later.
        numbering = [c for c in candidates if len(c) == len(days)]
        best = [c for c in grouping if reading.hints(c, "receipt")] or finest or numbering
        reading.choose("receipt", [c for c in best if found[c.at][1] or _is_sorted(c)] or best)

    receipt, customer = reading.of("receipt"), reading.of("customer")
    if receipt and len(receipt) < len(days):
        # Stores may share numbers, so a receipt is its number at one time and place in the file.
        reading.receipts = joined(filled_down(receipt.codes), moments)
        if _runs(reading.receipts) < 1.5 * distinct(reading.receipts):
            reading.receipts = np.cumsum(np.diff(reading.receipts, prepend=EMPTY) != 0)
    elif customer and not receipt:
        reading.receipts = joined(customer.codes, days)
    elif distinct(moments) > distinct(days):
        reading.receipts = moments


def _receipts_by(
    reading: Reading, column: Column, days: np.ndarray, moments: np.ndarray
) -> tuple[int, bool]:
    """How many receipts there are if the column numbers them, or 0, and whether it counts by one.

    A series of numbers may run through the shop, a store, a day, or a day in a store.
    """
    numbers, shop = filled_down(column.codes), np.zeros_like(days)
    most_runs = 1.2 * _runs(joined(numbers, moments))
    stores = [
        c.codes
        for c in reading.columns.values()
        if c is not column and 1 < len(c) <= _MOST_STORES and not c.is_date
        if _runs(joined(numbers, c.codes)) <= most_runs
    ]
    # Customers too differ within a day or among many stores, so there it takes a counter.
    series = [(shop, False), *((each, distinct(each) > len(column) / 3) for each in stores)]
    series += [(joined(each, days), True) for each in (shop, *stores)]
    fitting = []
    for scope, needs_counter in series:
        key = joined(numbers, scope)
        is_together = _runs(key) <= 1.03 * distinct(key)
        is_at_one_time = distinct(moments) > 2 and agreement(key, moments) >= 0.97
        if not determines(key, days) or not (is_together or is_at_one_time):
            continue
        # Such as a line's amount or its place on the receipt.
        parts_every_sale = agreement(moments, key) < 1 - MOSTLY
        if (scope is shop or not parts_every_sale) and _counts_by_one(column, scope):
            return distinct(key), True
        if not needs_counter and not parts_every_sale:
            fitting.append(distinct(key))
    return fitting[0] if fitting else 0, False


def _runs(codes: np.ndarray) -> int:
    return 1 + int(np.count_nonzero(np.diff(codes)))


def _counts_by_one(column: Column, scope: np.ndarray) -> bool:
    """In each scope, a new number mostly follows the one before it in the file, up or down."""
    digits = column.values.str.extract(r"([0-9]{1,15})\D*$").cast(pl.Float64).to_numpy()
    firsts = np.unique(joined(column.codes, scope), return_index=True)[1]
    is_first = np.isin(np.arange(len(scope)), firsts) & (column.codes != EMPTY)
    one, other = neighbours(scope, is_first)
    steps = digits[column.codes[other]] - digits[column.codes[one]]
    is_enough = len(steps) > len(firsts) / 2
    return is_enough and max(np.mean(steps == 1), np.mean(steps == -1)) >= MOSTLY


def _is_sorted(column: Column) -> bool:
    padded = column.values.str.zfill(32)
    return padded.is_sorted() or padded.is_sorted(descending=True)
