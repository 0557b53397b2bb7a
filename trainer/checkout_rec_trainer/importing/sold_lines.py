"""Turns one table's rows into sold and returned lines, and accounts for every other row."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import polars as pl

from checkout_rec.errors import UserError
from checkout_rec_trainer.importing import cells, line_kinds
from checkout_rec_trainer.importing.age_flags import age_flags, with_age_flags
from checkout_rec_trainer.importing.cells import blanked, changes, filled_down, is_among
from checkout_rec_trainer.importing.findings import Findings
from checkout_rec_trainer.importing.grids import LINE
from checkout_rec_trainer.importing.grouping import with_made_up_receipts, with_rows_joined
from checkout_rec_trainer.importing.layouts import headers_found, key_of
from checkout_rec_trainer.importing.numbers import read_numbers
from checkout_rec_trainer.importing.options import Options
from checkout_rec_trainer.importing.people import read_customers
from checkout_rec_trainer.importing.roles.amounts import TOTAL_OF
from checkout_rec_trainer.importing.roles.reading import NEEDED
from checkout_rec_trainer.importing.states import read_states
from checkout_rec_trainer.importing.tables import Table, lacking

_EARLIEST = datetime(1971, 1, 1, tzinfo=UTC)  # a clock that was never set says 1970 or 1900
_CLOCK_SLACK = timedelta(days=1)
_OF_THE_RECEIPT = ("time", "offset", "has_time", "store_id", "lane_id")


_IN_WORDS = {"item": "the item", "time": "the date", "receipt": "the receipt or the customer's id"}
lack = lacking({role: (_IN_WORDS[role], any_of) for role, any_of in NEEDED.items()})


def sold_lines(
    table: Table,
    times: pl.DataFrame,
    key_of_customer: Callable[[str], int],
    options: Options,
    findings: Findings,
) -> pl.DataFrame:
    """Lines with the columns of lines.SCHEMA, text as Categoricals, and their clock's `offset`."""
    notes = findings.notes
    names, parents = line_kinds.read_names(table, notes)
    rows = times.with_columns(
        table.rows[LINE],
        receipt_id=cells.ids(table, "receipt", notes),
        store_id=cells.ids(table, "store", notes),
        lane_id=cells.ids(table, "lane", notes),
        customer_id=read_customers(table, notes),
        item_id=cells.item_ids(table, names, notes),
        name=names,
        parent_id=parents,
        category=with_age_flags(cells.categories(table), age_flags(table)),
    )
    if missing := lack(set(table.columns)):
        raise UserError(
            f"{table.name} has no column for {missing}. People's names are never read. "
            f"{headers_found(table.headers)}"
        )
    is_total = cells.says(table, table.layout.words("totals_words"), among=rows["time"].is_null())
    is_header = cells.says(table, {key_of(table.header("time"))}, among=rows["time"].is_null())
    is_remark = _is_remark(table, rows)
    rows, is_first = _continued(rows, has_receipts="receipt" in table.columns)
    quantity, price, cost = _amounts(table, rows["item_id"].is_not_null(), options, findings)
    states = read_states(table, rows.with_columns(quantity=quantity), is_first)
    is_discount = line_kinds.is_discount(
        rows.with_columns(quantity=quantity, price=price), states.is_refund
    )
    if off := (quantity * price).filter(is_discount & ~states.is_void).abs().sum():
        notes.append(
            f"Discounts on lines of their own come to {off:,.2f}, which the value ignores."
        )
    is_refund = states.is_refund | (quantity < 0) | (price < 0).fill_null(False)
    rows = rows.with_columns(
        pl.col("store_id").fill_null(options.store_id or ""),
        quantity=pl.when(is_refund).then(-quantity.abs()).otherwise(quantity),
        price=price.abs(),
        cost=blanked(cost.abs(), (cost == 0) | (cost < 0) & ~is_refund),
    )
    is_uncoded = table.text("item").is_null()
    reasons = {
        "totals row": is_total,
        "repeated header": is_header,
        "not an item line": states.is_other_row | is_remark,
        "voided or cancelled": states.is_void,
        "discount or reward": is_discount,
        "note": line_kinds.is_note(rows, is_uncoded),
        "no item": rows["item_id"].is_null(),
        "placeholder": is_uncoded & is_among(names, table.layout.words("placeholders")),
        "no time": ~rows["has_time"].fill_null(False),
        "unreadable time": rows["time"].is_null(),
        "time in the future": rows["time"] > datetime.now(UTC) + _CLOCK_SLACK,
        "time before 1971": rows["time"] < _EARLIEST,
        "unreadable quantity": quantity.is_nan(),
        "zero quantity": quantity == 0,
    }
    if "receipt" in table.columns:
        reasons["no receipt number"] = rows["receipt_id"].is_null() & rows["customer_id"].is_null()
    _refuse_if_mostly_unreadable(table, "time", rows["has_time"] & rows["time"].is_null())
    _refuse_if_mostly_unreadable(table, "quantity", quantity.is_nan())
    rows = findings.skip(table.name, rows, reasons).drop(LINE, "has_time")
    if table.layout.settings["infers"] and "receipt" not in table.named:
        rows = with_rows_joined(rows, table.header("receipt"), notes)
    return with_made_up_receipts(rows, key_of_customer, notes)


def _is_remark(table: Table, rows: pl.DataFrame) -> pl.Series:
    """Text alone on a row, in a file whose lines have amounts, is a footer and not an item."""
    amounts = [column for role in ("quantity", "price", "total") for column in table.cells(role)]
    others = (column.is_null() for column in (rows["receipt_id"], *amounts))
    is_alone = pl.select(pl.all_horizontal(~rows["has_time"], *others)).to_series()
    return is_alone & bool(amounts)


def _continued(rows: pl.DataFrame, *, has_receipts: bool) -> tuple[pl.DataFrame, pl.Series]:
    """Fills what a till writes on a receipt's first line only, and marks those first lines."""
    receipt, customer, is_timed = rows["receipt_id"], rows["customer_id"], rows["has_time"]
    if has_receipts:
        is_blank = receipt.is_null()
        if is_blank.any():
            is_later = is_timed & rows["time"].ne_missing(rows["time"].forward_fill().shift())
            is_other = customer.is_not_null() & customer.ne_missing(customer.forward_fill().shift())
            receipt = filled_down(receipt, is_later | is_other)
        is_first = changes(receipt)
    else:
        is_first = is_timed | customer.is_not_null() & changes(customer.forward_fill())
    # A time that cannot be read is not an empty cell, to be filled from above.
    restarts = is_first | is_timed & rows["time"].is_null()
    rows = rows.with_columns(receipt, blanked(is_timed, ~is_timed))
    rows = rows.with_columns(filled_down(rows[name], restarts) for name in _OF_THE_RECEIPT)
    is_next_sale = is_first | changes(*rows.select("time", "store_id", "lane_id"))
    return rows.with_columns(filled_down(customer, is_next_sale)), is_first


def _amounts(
    table: Table, has_item: pl.Series, options: Options, findings: Findings
) -> tuple[pl.Series, pl.Series, pl.Series]:
    """Each row's quantity, and its price and cost per unit: negative where money went back."""
    roles = {unit: unit if unit in table.columns else total for unit, total in TOTAL_OF.items()}
    numbers = read_numbers(table, ["quantity", *roles.values()], options)
    quantity = numbers["quantity"].fill_null(1.0).round(6)
    is_empty = numbers["quantity"].is_null() & has_item
    if (
        "quantity" in table.columns
        and is_empty.any()
        and not table.layout.settings.get("weights_only")
    ):
        findings.notes.append(
            f"{table.place(is_empty)}: {table.header('quantity')!r} is empty or an error "
            f"({is_empty.sum():,} in all), and counts as 1."
        )
    amounts = []
    for unit, role in roles.items():
        amount = numbers[role]
        table.note_bad_cells(findings, role, amount.is_nan() & has_item, "number")
        if role != unit and role in table.columns:
            findings.notes.append(f"{table.header(role)!r} is a line's total, not a unit {unit}.")
            table.columns[unit], amount = table.columns[role], (amount / quantity.abs()).round(6)
        table.columns.pop(TOTAL_OF[unit], None)
        amounts.append(amount.fill_nan(None))
    return quantity, amounts[0], amounts[1]


def _refuse_if_mostly_unreadable(table: Table, role: str, is_unreadable: pl.Series) -> None:
    """Then it is the wrong column, and storing the few other rows would mislead."""
    is_unreadable = is_unreadable.fill_null(False)
    if is_unreadable.sum() > len(is_unreadable) / 2:
        example = table.cells(role)[0].filter(is_unreadable)[0]
        such_as = {"time": "a date such as 2024-03-01 19:00", "quantity": "a number"}[role]
        raise UserError(
            f"{table.place(is_unreadable)}: {table.header(role)!r} holds {str(example)[:60]!r}, "
            f"not {such_as}. Name the right column with --column {role}=HEADER. "
            f"{headers_found(table.headers)}"
        )
