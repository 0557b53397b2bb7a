"""Turns receipt lines into Sales: nets the returns, and numbers items, customers and stores."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from checkout_rec.catalogue import Aliases, Listing
from checkout_rec.engine.catalogue.words import is_text
from checkout_rec.ids import sale_key, text_key
from checkout_rec.kernels import kernel
from checkout_rec.receipts import QUANTITY_DECIMALS
from checkout_rec.service.attribution.records import PROMPTED
from checkout_rec_trainer.lines import RECEIPT, RECEIPT_KEY
from checkout_rec_trainer.sales import Sales

NONE_PROMPTED = np.zeros(0, PROMPTED)


def sales_of(
    lines: pl.LazyFrame,
    key_of_customer: Callable[[str], int],
    catalogue: Iterable[Listing] = (),
    prompted: np.ndarray = NONE_PROMPTED,
    *,
    is_unprompted: bool = False,
) -> Sales:
    """`prompted` are PROMPTED purchases. They are marked, or with `is_unprompted` left out."""
    listed = {item.item_id: item for item in catalogue}
    lines = with_aliases(lines, Aliases(listed.values()))
    sales, _ = undescribed_sales(lines, key_of_customer, prompted, is_unprompted)
    return replace(sales, **described(lines, sales.item_ids, listed))


def undescribed_sales(
    lines: pl.LazyFrame,
    key_of_customer: Callable[[str], int],
    prompted: np.ndarray,
    is_unprompted: bool,
) -> tuple[Sales, np.ndarray]:
    """Without names and categories. Then the hashes that order the receipts of one moment."""
    receipts = _receipts(lines)
    bought = _purchases(lines, receipts)
    bought = bought.with_columns(is_prompted=_is_prompted(bought, receipts, lines, prompted))
    if is_unprompted:
        bought = bought.filter(~pl.col("is_prompted"))
    sizes = np.bincount(bought["row"], minlength=len(receipts))
    receipts = receipts.filter(sizes > 0)
    item_ids, items = _numbered(bought["item_id"])
    customer_ids, customer = _numbered(receipts["customer_id"])
    store_ids, store = _numbered(receipts["store_id"])
    sales = Sales(
        time_ms=receipts["time"].dt.epoch("ms").to_numpy(writable=True),
        customer=customer,
        store=store,
        starts=np.append(0, sizes[sizes > 0].cumsum()),
        items=items,
        prices=bought["price"].to_numpy(writable=True),
        costs=bought["cost"].to_numpy(writable=True),
        is_prompted=bought["is_prompted"].to_numpy(),
        item_ids=item_ids,
        item_names=[],
        item_categories=[],
        customer_keys=np.fromiter(map(key_of_customer, customer_ids), np.int64),
        store_ids=store_ids,
    )
    return sales, receipts["key"].to_numpy()


def described(
    lines: pl.LazyFrame, item_ids: list[str], listed: dict[str, Listing]
) -> dict[str, Any]:
    """The fields of a SalesHistory that are about these items."""
    names, other_names = _wordings(lines, "name", item_ids, listed)
    categories, other_categories = _wordings(lines, "category", item_ids, listed)
    return {
        "item_ids": item_ids,
        "item_names": names,
        "item_categories": categories,
        "other_names": other_names,
        "other_categories": other_categories,
    }


def with_aliases(lines: pl.LazyFrame, aliases: Aliases) -> pl.LazyFrame:
    if not aliases:
        return lines
    codes = lines.select(pl.col("item_id").unique()).collect(engine="streaming").to_series()
    return lines.with_columns(pl.col("item_id").replace({code: aliases(code) for code in codes}))


def _receipts(lines: pl.LazyFrame) -> pl.DataFrame:
    """In time order. Hashes settle ties, so that no file or id order passes for a sequence."""
    return (
        lines.group_by(RECEIPT)
        .agg(pl.col("customer_id").max())
        .select("time", pl.col("store_id", "customer_id").cast(pl.Categorical), key=RECEIPT_KEY)
        .collect(engine="streaming")
        .sort("time", "key")
    )


def _purchases(lines: pl.LazyFrame, receipts: pl.DataFrame) -> pl.DataFrame:
    """One row for each item that a receipt's customer kept, with the receipt's `row`."""
    # The receipt's row, then a hash of the item: one integer sorts far faster than two columns.
    shuffle = pl.struct("receipt_id", "item_id").hash() // 2**32
    net = (
        lines.select(
            "quantity",
            pl.col("item_id").cast(pl.Categorical),
            pl.col("price", "cost").cast(pl.Float32),
            key=RECEIPT_KEY,
            place=shuffle,
        )
        .join(receipts.lazy().select("key").with_row_index("row"), on="key", maintain_order="left")
        .with_columns(pl.col("place") + pl.col("row").cast(pl.UInt64) * 2**32)
        .drop("key", "row")
        .collect(engine="streaming")
        .sort("place", maintain_order=True)
    )
    place_and_item = pl.col("place", "item_id")
    is_new = net.select(pl.any_horizontal(place_and_item.ne_missing(place_and_item.shift())))
    firsts = is_new.to_series().arg_true()
    quantity = np.add.reduceat(net["quantity"].to_numpy(), firsts.to_numpy())
    row = (pl.col("place") // 2**32).cast(pl.UInt32)
    net = net.select("item_id", "price", "cost", row=row)[firsts]
    if (quantity < 0).any():
        customer = receipts["customer_id"].to_physical().cast(pl.Int64)[net["row"]]
        owners = (
            (customer * 2**32 + net["item_id"].to_physical()).fill_null(-1).to_numpy(writable=True)
        )
        is_returned = pl.Series(owners).is_in(pl.Series(owners[quantity < 0]).implode()).to_numpy()
        known = np.flatnonzero((owners >= 0) & is_returned)
        _take_back(quantity, known[np.argsort(owners[known], kind="stable")], owners)
    return net.filter(quantity.round(QUANTITY_DECIMALS) > 0)


def _is_prompted(
    bought: pl.DataFrame, receipts: pl.DataFrame, lines: pl.LazyFrame, prompted: np.ndarray
) -> pl.Series:
    if not len(prompted):
        return pl.repeat(False, len(bought), eager=True)
    time_ms = pl.col("time").dt.epoch("ms")
    near = (
        lines.filter(time_ms.is_in(pl.Series(prompted["time_ms"]).implode()))
        .select("store_id", "receipt_id", "item_id", time_ms, key=RECEIPT_KEY)
        .collect(engine="streaming")
    )
    known = set(prompted.tolist())
    is_known = [
        (time, sale_key(store_id, receipt_id), text_key(item_id)) in known
        for store_id, receipt_id, item_id, time, _ in near.iter_rows()
    ]
    found = near.filter(pl.Series(is_known, dtype=pl.Boolean)).join(
        receipts.select("key").with_row_index("row"), on="key"
    )
    line = pl.struct("row", pl.col("item_id").cast(pl.Categorical).to_physical()).hash()
    return bought.select(line.is_in(found.select(line).to_series().implode())).to_series()


@kernel
def _take_back(quantity: np.ndarray, order: np.ndarray, owners: np.ndarray) -> None:
    """Sets each return against the same customer's latest earlier purchases of the item."""
    returned = 0.0
    for at in range(len(order) - 1, -1, -1):
        line = order[at]
        if at + 1 < len(order) and owners[line] != owners[order[at + 1]]:
            returned = 0.0
        quantity[line] -= returned
        returned = max(-quantity[line], 0.0)


def _numbered(column: pl.Series) -> tuple[list[str], np.ndarray]:
    """The distinct values as they first appear, and each cell's number; -1 for an empty cell."""
    distinct = column.drop_nulls().unique(maintain_order=True)
    codes = distinct.to_physical().to_numpy().astype(np.int64)
    numbers = np.full(codes.max(initial=-1) + 2, -1, np.int32)
    numbers[codes] = np.arange(len(codes))
    return distinct.to_list(), numbers[column.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()]


def _wordings(
    lines: pl.LazyFrame, column: str, item_ids: list[str], listed: dict[str, Listing]
) -> tuple[list[str | None], dict[str, list[str]]]:
    """What the catalogue calls each item, or else its latest receipt, and what others did."""
    time = pl.col("time")
    texts = lines.group_by("item_id", column).agg(first=time.min(), last=time.max())
    texts_by_first = texts.collect(engine="streaming").sort("first", column)
    by_last = texts_by_first.drop_nulls(column).sort("last", column)
    latest = dict(by_last.select("item_id", column).iter_rows())
    shown = [getattr(listed.get(item), column, None) or latest.get(item) for item in item_ids]
    relisted = [
        item for item, text in zip(item_ids, shown, strict=True) if text != latest.get(item)
    ]
    item = pl.col("item_id")
    reworded = texts_by_first.filter(
        item.is_duplicated() | item.is_in(relisted) | ~item.is_in(item_ids)
    )
    shown_of = dict(zip(item_ids, shown, strict=True))
    others: dict[str, list[str]] = {}
    for item_id, said in reworded.group_by("item_id").agg(column).iter_rows():
        # Until it had a name, it was judged by its id.
        first = item_id if said[0] is None and column == "name" and is_text(item_id) else None
        kept = [text for text in (first, *said) if text and text != shown_of.get(item_id)]
        if kept or item_id not in shown_of:
            others[item_id] = kept
    return shown, others
