"""The table of receipt lines that the importer makes, the archive keeps and training reads."""

import polars as pl

SCHEMA = pl.Schema(
    {
        "receipt_id": pl.String(),
        "time": pl.Datetime("ms", "UTC"),  # the same on all of a receipt's lines
        "store_id": pl.String(),  # "" when there is none
        "lane_id": pl.String(),
        "customer_id": pl.String(),
        "item_id": pl.String(),
        "quantity": pl.Float64(),  # negative for a return
        "price": pl.Float64(),  # per unit
        "category": pl.String(),
        "name": pl.String(),
        "cost": pl.Float64(),  # per unit
    }
)
# Lines that agree on these columns are one receipt.
RECEIPT = ("time", "store_id", "receipt_id", "lane_id")
RECEIPT_KEY = pl.struct(RECEIPT).hash()  # never stored: it may differ between versions of Polars
