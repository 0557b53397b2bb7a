"""Picks the column that identifies customers, which is never one of people's names."""

import polars as pl

from checkout_rec_trainer.importing.cells import (
    Distinct,
    blanked,
    ids,
    is_among,
    per_value,
)
from checkout_rec_trainer.importing.layouts import column_advice
from checkout_rec_trainer.importing.tables import Table

_EMAIL = r"([^\s,;<>]+@[^\s,;<>]+)"
_ID_LIKE = r"^\S*[\d@]\S*$"


def read_customers(table: Table, notes: list[str]) -> pl.Series:
    """Leaves the column that it chose as the table's `customer`."""
    options = {role: table.text(role) for role in ("customer", "customer_or_name", "email")}
    positions = {role: table.columns.pop(role) for role in options if role in table.columns}
    for role in positions:
        cells = options[role]
        cells = blanked(cells, is_among(cells, table.layout.words("no_customer")))
        if role == "email":
            cells = per_value(cells, lambda values: values.str.extract(_EMAIL))
        elif role == "customer_or_name":
            if not Distinct(cells).values.str.contains(_ID_LIKE).all():
                notes.append(_passed_over(table.headers[positions[role][0]]))
                continue
        elif separator := table.layout.settings.get("customer_separator"):
            cells = _first_listed(cells, separator)
        if cells.count():
            table.columns["customer"] = positions[role]
            return ids(table, "customer", notes, cells)
    return table.text("customer")


def _first_listed(cells: pl.Series, separator: str) -> pl.Series:
    return per_value(cells, lambda values: values.str.extract(rf"([^\s{separator}]+)"))


def _passed_over(header: str) -> str:
    return (
        f"{header!r} seems to hold people's names, so it is not read. If it holds ids, add "
        f"{column_advice('customer', header)}."
    )
