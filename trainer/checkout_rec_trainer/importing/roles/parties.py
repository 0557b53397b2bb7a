"""Which columns name the store and the customer. Both are the same on all of a receipt's lines."""

import numpy as np

from checkout_rec_trainer.importing.cells import is_among
from checkout_rec_trainer.importing.roles.amounts import follows_receipts_sums
from checkout_rec_trainer.importing.roles.columns import (
    EMPTY,
    MOSTLY,
    Column,
    agreement,
    are_twins,
    determines,
    distinct,
    neighbours,
)
from checkout_rec_trainer.importing.roles.reading import Reading

# A store makes many receipts, and a customer few. Between these it could be either.
_STORE_RECEIPTS, _CUSTOMER_RECEIPTS = 15, 4
_FEW_STORES = 12
_FEWEST_PAIRS = 8
_CARD_DIGITS = 5  # a store's code is shorter


def find_store_and_customer(reading: Reading) -> None:
    for role in ("store", "customer"):
        if reading.is_open(role) and not (role == "customer" and _has_people(reading)):
            hinted = [c for c in reading.free(role, needs_hint=True) if _fits(reading, c, role)]
            # Of a store's code and its name, or of a store and its region, the first and finest.
            reading.choose(role, sorted(hinted, key=len, reverse=True), _is_within)
    if reading.is_open("store"):
        unfit = reading.free("store", needs_hint=True)
        reading.doubt_absence("store", [c for c in unfit if len(c) > 1 and not c.has_decimals])
    receipts = distinct(reading.receipts) or len(reading.receipts)
    unknown = [c for c in reading.free("store") if len(c) > 1 and _tells_receipts_apart(reading, c)]
    stores = [c for c in unknown if _fits(reading, c, "store") and len(c) <= receipts / 2]
    if reading.knows_headers:
        return reading.doubt_absence("store", stores if reading.is_open("store") else [])

    is_open = reading.is_open("customer") and not _has_people(reading)
    customers = [c for c in unknown if is_open and _fits(reading, c, "customer")]
    for column in [c for c in stores if c in customers]:
        each = receipts / len(column)
        is_few = len(column) <= _FEW_STORES
        if any(len(other) > 3 * len(column) for other in customers):
            customers.remove(column)
        elif is_few and each >= _CUSTOMER_RECEIPTS:
            is_long = column.share(column.values.str.len_chars() >= _CARD_DIGITS) >= MOSTLY
            if each < _STORE_RECEIPTS and is_long:
                other = ("store", column) if reading.is_open("store") else ("customer", None)
                if len(stores) == 1 or not reading.is_open("store"):
                    raise reading.doubt([("customer", column), other])
            customers.remove(column)
        elif (
            not reading.is_open("store")
            or any(len(other) < len(column) for other in stores)
            or (not is_few and (each < _STORE_RECEIPTS or len(stores) > 1))
        ):
            stores.remove(column)
        else:
            raise reading.doubt([("store", column), ("customer", column)])
    if reading.is_open("store"):
        if len(stores) > 1 and not all(are_twins(stores[0], other) for other in stores):
            raise reading.doubt([*(("store", column) for column in stores[:3]), ("store", None)])
        _choose_unhinted(reading, "store", stores[:1])
    return _choose_unhinted(reading, "customer", customers)


def _choose_unhinted(reading: Reading, role: str, fitting: list[Column]) -> None:
    """The contents cannot tell a store from a cashier, nor a customer from a table."""
    if any(column.is_small_number for column in fitting):
        return reading.doubt_absence(role, fitting)
    if column := reading.choose(role, fitting, are_twins):
        reading.note(
            f"{column.shown()} is taken for the {role}. If it is something else, such as a cashier "
            f"or a table, add --column {role}=."
        )
    return None


def _has_people(reading: Reading) -> bool:
    return bool(reading.of("email") or reading.of("customer_or_name"))


def _fits(reading: Reading, column: Column, role: str) -> bool:
    if not determines(reading.receipts, column.codes) or column.has_decimals:
        return False
    if role == "customer":
        return column.is_code
    time = reading.of("time")
    is_filled = column.filled >= MOSTLY * (time.filled if time else 1)
    return is_filled and (column.is_code or column.is_words)


def _is_within(fine: Column, coarse: Column) -> bool:
    return determines(fine.codes, coarse.codes)


def _tells_receipts_apart(reading: Reading, column: Column) -> bool:
    """Unlike a weekday, a way to pay, a fact about the item or a second number for the receipt."""
    time, words = reading.of("time"), reading.sample.layout.words("receipt_facts")
    keys = [reading.items, time.days if time else np.full(len(column.codes), EMPTY)]
    if clock := reading.of("clock"):
        keys.append(Column(0, "", clock.values.str.extract(r"^(\d+)")).codes[clock.codes])
    is_given = any(
        agreement(key, column.codes) >= 0.97 and distinct(key) >= len(column)
        for key in keys
        # A few rows agree by chance, unless every row has a value.
        if column.filled >= MOSTLY
        or len(neighbours(key, column.codes != EMPTY)[0]) >= _FEWEST_PAIRS
    )
    is_fact = column.share(is_among(column.values, words)) > 0.2
    is_second_number = (
        column.filled >= MOSTLY and len(column) >= 0.97 * distinct(reading.receipts) > 0
    )
    is_a_sum = follows_receipts_sums(reading, column)
    return not (
        is_given or is_fact or is_second_number or is_a_sum or len(column) == len(column.codes)
    )
