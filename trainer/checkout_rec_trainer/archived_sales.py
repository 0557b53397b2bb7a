"""Marks of the latest archived receipts, by which workers know a till's copy of one."""

import numpy as np
import polars as pl

from checkout_rec.ids import sale_key, text_key
from checkout_rec.same_sale import customer_tag, key_of
from checkout_rec_trainer.lines import RECEIPT, SCHEMA

# A till posts no backlog that is older, and the marks should fit in a snapshot.
_SPAN, _MOST = pl.duration(days=28), 1_000_000


def archived_sales(stored_lines: pl.LazyFrame) -> np.ndarray:
    """A row for each field of engine.archived_sales.ArchivedSales."""
    dated = stored_lines.filter(pl.col("wrong_time").is_null())
    # Found first, as a filter that works it out itself would hold every line in memory.
    since = dated.select(pl.col("time").max() - _SPAN).collect(engine="streaming").item()
    receipts = (
        dated.filter(pl.col("time") > pl.lit(since, SCHEMA["time"]))
        .group_by(RECEIPT)
        .agg(pl.col("customer_id").max())
        .top_k(_MOST, by="time")
        .collect(engine="streaming")
    )
    numbers, stores, lanes, customers = (
        receipts[name].to_list() for name in ("receipt_id", "store_id", "lane_id", "customer_id")
    )
    columns = (
        map(text_key, numbers),
        receipts["time"].dt.epoch("ms").to_list(),
        map(key_of, stores),
        map(key_of, lanes),
        map(customer_tag, customers, numbers, strict=True),
        map(sale_key, stores, numbers, strict=True),
    )
    marks = np.stack([np.fromiter(column, np.int64, len(receipts)) for column in columns])
    return np.ascontiguousarray(marks[:, marks[0].argsort()])
