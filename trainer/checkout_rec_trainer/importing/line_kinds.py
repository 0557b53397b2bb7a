"""Tells items from discounts, rewards and cashiers' notes, and one size from another."""

from typing import NamedTuple

import polars as pl

from checkout_rec.engine.screening.terms import matches_in_name
from checkout_rec_trainer.importing import cells
from checkout_rec_trainer.importing.tables import Table

_CONTACT = r"(?:\+|\b0)\d[\d ./-]{7,}\d|\b\d{3}[ .-]\d{4}\b|[\w.]+@\w+\.\w"
# Tills add a line's note to its name: on further lines, or in brackets.
_NOTE = rf"(?s)\s*\([^()\n]*(?:\n|{_CONTACT}|[^()\n]{{60}}).*|\s*\n.*"


class Names(NamedTuple):
    whole: pl.Series  # with the variant
    parents: pl.Series  # without it; null for an item that has none


def read_names(table: Table, notes: list[str]) -> Names:
    text = table.text("name")
    names = cells.per_value(text, lambda values: values.str.replace(_NOTE, "").replace("", None))
    if has_note := int(names.ne_missing(text).sum()):
        notes.append(f"Notes that a cashier added to {has_note:,} lines' names are not read.")
    names, variants = cells.words(names), cells.words(table.text("variant"))
    if "variant" not in table.columns:
        return Names(names, variants)
    variants = cells.blanked(variants, cells.is_among(variants, table.layout.words("no_variant")))
    whole = (names.cast(pl.String) + " - " + variants.cast(pl.String)).cast(pl.Categorical)
    return Names(whole.fill_null(names), cells.blanked(names, variants.is_null()))


def is_discount(rows: pl.DataFrame, is_marked_refund: pl.Series) -> pl.Series:
    """`rows` have signed quantities and prices. A line that takes money off may be a return too."""
    quantity, price = rows["quantity"], rows["price"]
    is_sale = (quantity > 0) & (price > 0).fill_null(False) & ~is_marked_refund
    is_unpaid = (quantity < 0) | (price <= 0).fill_null(False)
    if not is_unpaid.any():
        return is_unpaid
    said = rows["name"].fill_null(rows["item_id"])
    words = [
        text for text in said.filter(is_unpaid).drop_nulls().unique() if _names_a_discount(text)
    ]

    def sells(column: str) -> pl.Series:
        return rows[column].is_in(rows[column].filter(is_sale).unique().implode()).fill_null(False)

    # Nobody returns what is never sold, beside things that they are buying.
    is_off = (
        (quantity > 0) & (price < 0) & ~is_marked_refund & sells("receipt_id") & ~sells("item_id")
    )
    return (is_unpaid & said.is_in(words)) | is_off.fill_null(False)


def is_note(rows: pl.DataFrame, is_uncoded: pl.Series) -> pl.Series:
    """A line of its own that costs nothing and holds someone's number or address."""
    has_contact = cells.per_value(rows["name"], lambda names: names.str.contains(_CONTACT))
    return is_uncoded & (rows["price"].fill_null(0) == 0) & has_contact


def _names_a_discount(text: str) -> bool:
    return any(match.group in ("discounts", "rewards") for match in matches_in_name(text))
