"""Reads product lists and stock lists."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import ValidationError

from checkout_rec.catalogue import CatalogueItem
from checkout_rec.errors import UserError
from checkout_rec_trainer.importing import cells
from checkout_rec_trainer.importing.age_flags import age_flags
from checkout_rec_trainer.importing.findings import Findings
from checkout_rec_trainer.importing.grids import LINE
from checkout_rec_trainer.importing.layouts import key_of
from checkout_rec_trainer.importing.numbers import read_numbers
from checkout_rec_trainer.importing.options import Options
from checkout_rec_trainer.importing.states import is_set
from checkout_rec_trainer.importing.tables import Table, lacking, read_tables

_ITEM = {"item": ("the item", {"item", "name"})}
_QUANTITY = {"quantity": ("the quantity in stock", {"quantity"})}
_DETAILS = {
    *("name", "category", "price", "cost", "parent", "image", "barcode", "prefix", "age", "tax"),
    *("status", "active", "archived"),
}
_CODE_LISTS = {"barcode": "barcodes", "prefix": "code_prefixes"}


def read_catalogue_file(
    path: Path, options: Options, findings: Findings
) -> tuple[list[CatalogueItem], dict[str, str]]:
    """The items and the columns chosen. An empty cell sets nothing; an item's rows add up."""
    needs = lacking(_ITEM | {"name": ("anything about the item", _DETAILS)})
    tables = read_tables([path], "items", needs, options, findings)
    items: dict[str, CatalogueItem] = {}
    for table in tables:
        for line, fields in _catalogue_rows(table, options, findings):
            if earlier := items.get(fields["item_id"]):
                for name in fields.keys() & _CODE_LISTS.values():
                    fields[name] = list(dict.fromkeys(getattr(earlier, name) + fields[name]))
                fields = earlier.model_dump(exclude_unset=True) | fields
            try:
                items[fields["item_id"]] = CatalogueItem.model_validate(fields)
            except ValidationError as error:
                fault = error.errors()[0]
                raise UserError(
                    f"{table.name}, line {line}: {fault['loc'][0]}: {fault['msg']}. Correct it."
                ) from None
    findings.require(bool(items), "an item with something to set")
    return list(items.values()), tables[0].chosen(_DETAILS)


def _catalogue_rows(
    table: Table, options: Options, findings: Findings
) -> Iterator[tuple[int, dict[str, Any]]]:
    amounts = read_numbers(table, ["price", "cost"], options)
    image = table.text("image").cast(pl.String)
    is_restricted = age_flags(table)
    is_address = image.str.contains("^(https?://|/)")
    for role, amount in amounts.items():
        table.note_bad_cells(findings, role, amount.is_nan(), "number")
    table.note_bad_cells(findings, "image", ~is_address, "web address")
    rows = _item_rows(table, findings).with_columns(
        price=amounts["price"].fill_nan(None),
        cost=cells.blanked(amounts["cost"].fill_nan(None), amounts["cost"] == 0),
        parent_id=_parents(table, findings),
        active=_are_active(table),
        image_url=cells.blanked(image, ~is_address),
        age_restricted=cells.blanked(is_restricted, ~is_restricted),
        **{field: _codes(table, role, findings) for role, field in _CODE_LISTS.items()},
    )
    # Where a name stands in for the id, it must not replace a better one.
    rows = rows.with_columns(cells.blanked(rows["name"], rows["name"].eq_missing(rows["item_id"])))
    is_bare = rows.select(
        pl.all_horizontal(
            pl.exclude(LINE, "item_id", *_CODE_LISTS.values()).is_null(),
            pl.col(_CODE_LISTS.values()).list.len().fill_null(0) == 0,
        )
    ).to_series()
    for fields in _kept(table, rows, {"nothing to set": is_bare}, findings).iter_rows(named=True):
        line = fields.pop(LINE)
        yield line, {name: value for name, value in fields.items() if value not in (None, [])}


def _parents(table: Table, findings: Findings) -> pl.Series:
    if "parent" in table.columns:
        return cells.ids(table, "parent", findings.notes)
    # A product's further rows may only add pictures, so sizes are told by their variants' names.
    variants = cells.words(table.text("variant"))
    is_plain = variants.is_null() | cells.is_among(variants, table.layout.words("no_variant"))
    return cells.blanked(_products(table), is_plain)


def _products(table: Table) -> pl.Series:
    return table.text("product" if "product" in table.columns else "name")


def _are_active(table: Table) -> pl.Series:
    """Null where the file does not say. A product's first row speaks for its variants."""
    status, active, archived = map(table.text, ("status", "active", "archived"))
    if "product" in table.columns:
        status = cells.filled_down(status, cells.changes(_products(table)))
    words = table.layout.words("inactive_words")
    is_off = cells.per_value(
        status,
        lambda values: pl.Series(
            [v == "-1" or key_of(v) in words for v in values], dtype=pl.Boolean
        ),
    )
    flags = (
        cells.blanked(is_set(table, active), active.is_null()),
        cells.blanked(~is_set(table, archived), archived.is_null()),
    )
    return pl.select(pl.min_horizontal(~is_off, *flags)).to_series()


def _codes(table: Table, role: str, findings: Findings) -> pl.Series:
    """The codes in all of a role's columns, any of which may list several."""
    columns = [cells.ids(table, role, findings.notes, column) for column in table.cells(role)]
    joined = pl.concat_str(columns or [table.text(role)], separator=" ", ignore_nulls=True)
    # An apostrophe in front keeps a spreadsheet from reading a code as a number.
    return pl.select(
        joined.str.extract_all(r"[^\s,;|']+").list.unique(maintain_order=True)
    ).to_series()


def read_stock_file(
    path: Path, store_id: str | None, options: Options, findings: Findings
) -> tuple[dict[str, dict[str, float]], dict[str, str]]:
    """Each store's quantities, and the columns chosen. An item's rows in one store add up."""
    tables = read_tables([path], "items", lacking(_ITEM | _QUANTITY), options, findings)
    stock: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for table in tables:
        if store_id is None and "store" not in table.columns:
            raise UserError(
                f"{table.name} names no store. Add --store with the store_id that the tills send "
                "(--store '' if they send none), or --column store=HEADER."
            )
        quantity = read_numbers(table, ["quantity"], options)["quantity"]
        store = cells.ids(table, "store", findings.notes).cast(pl.String)
        store = store if store_id is None else store.fill_null(store_id)
        rows = _item_rows(table, findings).with_columns(store=store, quantity=quantity)
        reasons = {
            "no store": store.is_null(),
            "another store": store != store_id if store_id is not None else store.is_null(),
            "no quantity": quantity.is_null(),
            "unreadable quantity": quantity.is_nan(),
        }
        kept = _kept(table, rows, reasons, findings)
        for shop, item_id, amount in kept.select("store", "item_id", "quantity").iter_rows():
            stock[shop][item_id] += amount
    findings.require(bool(stock), "an item's stock")
    return stock, tables[0].chosen({"store", "quantity"})


def _item_rows(table: Table, findings: Findings) -> pl.DataFrame:
    names, categories = cells.words(table.text("name")), cells.categories(table)
    if table.columns.keys() & {"product", "variant"}:
        is_first = cells.changes(_products(table))
        variants = cells.words(table.text("variant"))
        # A row with neither a code nor a variant only adds a picture to the product above it.
        is_extra = ~is_first & variants.is_null() & table.text("item").is_null()
        names = cells.blanked(cells.filled_down(names, is_first), is_extra)
        categories = cells.filled_down(categories, is_first)
        is_plain = cells.is_among(variants, table.layout.words("no_variant"))
        whole = names.cast(pl.String) + " - " + cells.blanked(variants, is_plain).cast(pl.String)
        names = whole.cast(pl.Categorical).fill_null(names)
    item_ids = cells.item_ids(table, names, findings.notes)
    return table.rows.select(LINE, item_id=item_ids, name=names, category=categories)


def _kept(
    table: Table, rows: pl.DataFrame, reasons: dict[str, pl.Series], findings: Findings
) -> pl.DataFrame:
    is_last = rows[LINE] == rows[LINE].max()
    is_total = cells.says(table, table.layout.words("totals_words"), among=is_last)
    is_total &= table.text("name").is_null() | table.text("item").is_null()
    first = {"totals row": is_total, "no item": rows["item_id"].is_null()}
    return findings.skip(table.name, rows, first | reasons)
