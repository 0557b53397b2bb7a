"""Synthetic sales under headers that say nothing: read rightly or refused, and never misread."""

import csv
import random
import re
import shlex
from collections import Counter
from datetime import UTC, datetime, timedelta
from string import ascii_lowercase

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from checkout_rec.errors import UserError
from checkout_rec_trainer.commands.file_options import named_columns
from checkout_rec_trainer.commands.import_receipts import ROLES
from tests.support.exports import column, read

SOLD = ("receipt_id", "time", "store_id", "customer_id", "item_id", "quantity", "price")
DECOYS = ("tax", "discount", "row", "place", "weekday", "payment", "sum", "rate", "paid")


def word(rng, letters=7):
    """No vowels, so that it is no word of any language."""
    return "".join(rng.choices([c for c in ascii_lowercase if c not in "aeiouy"], k=letters))


def made_up_shop(rng):
    """Rows of cells by what they are, and which of them the export has."""
    is_whole, is_numbered = rng.random() < 0.25, rng.random() < 0.5
    categories = [word(rng).title() for _ in range(4)]
    items = [
        {
            "item": str(10_000 + 1_500 * n + rng.randrange(1_500))
            if is_numbered
            else f"{word(rng, 2).upper()}-{n}",
            "name": f"{word(rng).title()} {word(rng, 4)}",
            "category": rng.choice(categories),
            "price": 5 * rng.randrange(2, 60) if is_whole else rng.randrange(60, 2_000) / 100,
        }
        for n in range(rng.randrange(8, 60))
    ]
    numbers = range(rng.randrange(2, 6))
    stores = rng.choice([[word(rng).title() for _ in numbers], [f"S{n}" for n in numbers]])
    receipts = rng.choice([25, 40, 100, 300])
    cards = [f"{rng.randrange(10**6):07}" for _ in range(receipts // 3)]
    style, anonymous = rng.choice(["{}", "R{:05}", "7-{}"]), rng.choice([0, 0.5])
    time, rows = datetime(2024, 3, 13, 8, tzinfo=UTC), []
    numbering, numbers, offers = (
        rng.choice(["shop", "shop", "store", "day"]),
        Counter(),
        rng.choice([0, 0.1]),
    )
    for _ in range(receipts):
        time += timedelta(seconds=rng.randrange(60, 6_000))
        time += timedelta(hours=14) * (time.hour >= 18)
        store = rng.choice(stores)
        numbers[series := {"shop": 0, "store": store, "day": time.date()}[numbering]] += 1
        head = {
            "receipt": style.format(numbers[series] + 1_000 * (numbering != "day")),
            "moment": time,
            "weekday": f"{time:%A}",
            "store": store,
            "customer": None if rng.random() < anonymous else rng.choice(cards),
            "payment": rng.choice(["Cash", "Card", "Voucher"]),
        }
        lines = []
        for place, item in enumerate(rng.sample(items, rng.choice([1, 1, 2, 2, 3, 5])), 1):
            quantity = rng.choice([1, 1, 1, 1, 2, 2, 3, 6])
            if not is_whole and rng.random() < offers:
                item = item | {"price": round(0.8 * item["price"], 2)}
            total = round(quantity * item["price"], 2)
            discount = round(total / 10, 2) * (rng.random() < 0.15)
            amounts = {"quantity": quantity, "total": total, "tax": round(total / 6, 2)}
            amounts |= {"discount": discount, "paid": round(total - discount, 2), "rate": 20}
            lines.append(head | item | amounts | {"place": place, "row": len(rows) + place})
        rows += [line | {"sum": round(sum(each["total"] for each in lines), 2)} for line in lines]
    kept = [
        "receipt",
        "quantity",
        *rng.choice([["item"], ["name"], ["item", "name"], ["item", "name"]]),
    ]
    kept += rng.choice([["price"], ["total"], ["price", "total"], ["price", "total"]])
    kept += [each for each in ("store", "customer", "category") if rng.random() < 0.5]
    kept += ["store"] * (numbering == "store" and "store" not in kept)
    return rows, kept + rng.sample(DECOYS, rng.randrange(5))


def export_of(rng, rows, kept, path):
    forms = rng.choice([["%Y-%m-%d %H:%M:%S"], ["%d.%m.%Y", "%H:%M:%S"], ["%d %b %Y %H:%M:%S"]])
    kept = rng.sample([*kept, *forms], len(kept) + len(forms))
    separator, headers = rng.choice(",;"), {name: word(rng) for name in kept}

    def cell(row, name):
        value = format(row["moment"], name) if name in forms else row[name]
        is_money = isinstance(value, float)
        return f"{value:.2f}".replace(".", "," if separator == ";" else ".") if is_money else value

    with path.open("w", newline="") as file:
        cells = ([cell(row, name) for name in kept] for row in rows)
        csv.writer(file, delimiter=separator).writerows([headers.values(), *cells])
    return headers


def outcome(seed, path):
    """A refusal must offer an option that is right, and following it must lead to the sales."""
    rng = random.Random(seed)
    rows, kept = made_up_shop(rng)
    headers, named = export_of(rng, rows, kept, path), []
    right = {f"{role}={headers.get(role, '')}" for role in ROLES}
    while True:
        try:
            exports = read(path, columns=named_columns(named, ROLES))
            break
        except UserError as refusal:
            advised = {
                shlex.split(text)[0] for text in re.findall(r"--column (\S+?)[;.]", str(refusal))
            }
            assert advised & right - {*named}, (seed, headers, str(refusal))
            named.append(min(advised & right))
    item = "item" if "item" in kept else "name"
    expected = [
        (
            *(row["receipt"], row["moment"], row["store"] * ("store" in kept)),
            *(row["customer"] if "customer" in kept else None, row[item]),
            *(row["quantity"], pytest.approx(row["price"], abs=0.006)),
        )
        for row in rows
    ]
    assert column(exports, *SOLD) == expected, (seed, headers, exports.files[0].columns)
    for role in {"name", "category"} & {*kept}:
        assert column(exports, role) == [row[role] for row in rows], (
            seed,
            headers,
            exports.files[0].columns,
        )
    return "refused" if named else "read"


def test_over_nine_in_ten_are_read_with_no_option(tmp_path):
    outcomes = Counter(outcome(seed, tmp_path / "export.csv") for seed in range(100))

    assert outcomes["read"] > 90


@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(seed=st.integers(100, 2**32))
@example(seed=916)  # few customers, who could be stores
@example(seed=7307)  # few customers, who by chance never share an item
@example(seed=5197)  # a tax, which grows with the total as a quantity does
def test_none_is_misread(tmp_path, seed):
    assert outcome(seed, tmp_path / "export.csv") in ("read", "refused")
