"""Turns earlier releases' archives and backups into today's.

Every other format's migrations are in checkout_rec/migrations.py.
"""

from typing import Any

import polars as pl

from checkout_rec.stores.table_names import RESTOCKED, SCREENED


def stored_lines(lines: pl.LazyFrame) -> pl.LazyFrame:
    """A part of the archive, or a backup's receipts. Format 2 adds `cost` and `wrong_time`."""
    if "wrong_time" in lines.collect_schema():
        return lines
    return lines.select(
        pl.exclude("posted"),
        cost=pl.lit(None, pl.Float64),
        posted="posted",
        wrong_time=pl.lit(None, pl.Datetime("ms", "UTC")),
    )


def backup_tables(index: dict[str, Any]) -> dict[str, dict[str, str | None]]:
    """Format 2 adds two tables."""
    return (
        {RESTOCKED: {}, SCREENED: {}} | index["tables"] if index["format"] == 1 else index["tables"]
    )
