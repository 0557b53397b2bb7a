"""Till exports in; receipt lines, and an account of what was understood, out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta, timezone
from pathlib import Path
from typing import Any

import polars as pl

from checkout_rec_trainer.importing.findings import Findings
from checkout_rec_trainer.importing.grouping import as_sales
from checkout_rec_trainer.importing.options import Options
from checkout_rec_trainer.importing.roles.inference import infer_roles
from checkout_rec_trainer.importing.sold_lines import lack, sold_lines
from checkout_rec_trainer.importing.tables import Table, read_tables
from checkout_rec_trainer.importing.times import Stamps
from checkout_rec_trainer.importing.zones import assumed_zone
from checkout_rec_trainer.lines import SCHEMA
from checkout_rec_trainer.progress import progress


@dataclass(frozen=True)
class FileRead:
    name: str
    layout: str
    columns: dict[str, str]  # role to header
    unread: list[str]  # the other headers
    inferred: list[str]  # the roles that the contents settled, and not the headers


@dataclass(frozen=True)
class Counts:
    """Over sold lines, but for `refund_lines`."""

    receipts: int
    lines: int
    refund_lines: int
    items: int
    customers: int
    stores: int
    units: float
    value: float  # quantity x unit price
    first_time: str | None
    last_time: str | None


@dataclass(frozen=True)
class Exports:
    lines: pl.LazyFrame  # in lines.SCHEMA
    item_ids: list[str]
    counts: Counts
    files: list[FileRead]
    zones: list[str]
    findings: Findings
    example: dict[str, Any] | None  # one receipt, as it was understood
    parents: dict[str, str]  # by item id, for the items that are variants
    mappings: dict[str, dict[str, list[str]]]  # the columns that a person named, by Table.digest


def read_exports(
    paths: Sequence[Path], options: Options, key_of_customer: Callable[[str], int]
) -> Exports:
    if options.timezone:
        assumed_zone(options.timezone)  # a misspelt zone is refused before the long part
    findings = Findings()
    stamps = [
        Stamps(table, options)
        for table in read_tables(paths, "receipts", lack, options, findings, infer_roles)
    ]
    orders = [each.date_order(options, stamps) for each in stamps]
    parts, files, zones = [], [], set()
    mappings = {each.table.digest: each.table.named for each in stamps if each.table.named}
    with progress("Checking", len(orders) + 1) as advance:
        for order in orders:
            each = stamps.pop(0)  # frees each file's cells as it goes
            times, zone_names = each.read(order, options, findings.notes)
            parts.append(sold_lines(each.table, times, key_of_customer, options, findings))
            files.append(_described(each.table))
            zones.update(zone_names)
            del each, times
            advance(1)
        findings.require(any(map(len, parts)), "a sale or a refund")
        rows = as_sales(parts, findings.notes)
    return Exports(
        lines=rows.lazy().select(SCHEMA.names()).cast(SCHEMA),
        item_ids=rows["item_id"].unique().to_list(),
        counts=_counts(rows),
        files=files,
        zones=sorted(zones),
        findings=findings,
        example=_example(rows),
        parents=dict(rows.select("item_id", "parent_id").drop_nulls().unique("item_id").rows()),
        mappings=mappings,
    )


def _described(table: Table) -> FileRead:
    read = {at for positions in table.columns.values() for at in positions}
    unread = [header for at, header in enumerate(table.headers) if header and at not in read]
    shown_as = {"total": "price", "total_cost": "cost", "clock": "time"}
    inferred = list({shown_as.get(role, role): None for role in table.inferred})
    return FileRead(table.name, table.layout.name, table.chosen(), unread, inferred)


def _counts(rows: pl.DataFrame) -> Counts:
    is_sold = rows["quantity"] > 0
    lines = int(is_sold.sum())

    def distinct(name: str) -> int:
        return len(rows[name].filter(is_sold).unique().drop_nulls())

    first = last = None
    if lines:
        times = rows.select("time", "offset").filter(is_sold)
        ends = times.select(
            pl.all().gather(pl.col("time").arg_min().append(pl.col("time").arg_max()))
        ).rows()
        first, last = (
            time.astimezone(timezone(timedelta(minutes=offset))).isoformat()
            for time, offset in ends
        )
    return Counts(
        receipts=distinct("sale"),
        lines=lines,
        refund_lines=len(rows) - lines,
        items=distinct("item_id"),
        customers=distinct("customer_id"),
        stores=distinct("store_id"),
        units=round(float(rows["quantity"].filter(is_sold).sum()), 6),
        value=round(float((rows["quantity"] * rows["price"]).filter(is_sold).sum()), 2),
        first_time=first,
        last_time=last,
    )


def _example(rows: pl.DataFrame) -> dict[str, Any] | None:
    """The one that shows most: a few lines, and a quantity that tells a price from a total."""
    first = rows.filter(pl.col("quantity") > 0).head(10_000)
    merit = (
        pl.len().is_between(2, 6).cast(int)
        + 2 * (pl.col("quantity") != 1).any().cast(int)
        + (pl.len() <= 12).cast(int) * 4
    )
    sales = first.group_by("sale", maintain_order=True).agg(merit=merit)
    if sales.is_empty():
        return None
    lines = rows.filter(pl.col("sale") == sales["sale"][sales["merit"].arg_max() or 0])
    head = lines.row(0, named=True)
    time = head["time"].astimezone(timezone(timedelta(minutes=head["offset"]))).isoformat()
    return {name: head[name] for name in ("receipt_id", "store_id", "customer_id")} | {
        "time": time,
        "lines": lines.select(
            "item_id", "name", "category", "quantity", "price", "cost"
        ).to_dicts(),
    }
