"""A history too long for memory: its sales wait on disk, partitioned by customer."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from checkout_rec.catalogue import Aliases, Listing
from checkout_rec.engine.live.counts import SOLD, sold_lines
from checkout_rec_trainer import parallel
from checkout_rec_trainer.lines import RECEIPT_KEY
from checkout_rec_trainer.partitioning import Partitioner
from checkout_rec_trainer.sales import Sales, SalesHistory, lines_of, numbered_as_they_appear
from checkout_rec_trainer.sales_reading import (
    NONE_PROMPTED,
    described,
    sales_of,
    undescribed_sales,
    with_aliases,
)

# All of a customer's receipts share a partition, so each return finds its purchase there.
CUSTOMER_HASH = pl.col("customer_id").hash()
OWNER = pl.when(pl.col("customer_id").is_null()).then(RECEIPT_KEY).otherwise(CUSTOMER_HASH)
_RECEIPT = np.dtype(
    [
        *[("time_ms", "i8"), ("tie", "u8"), ("position", "i8")],
        *[("start", "i8"), ("end", "i8"), ("customer", "i4"), ("store", "i4")],
    ]
)


@dataclass(frozen=True, eq=False, kw_only=True)
class PartitionedSales(SalesHistory):
    files: list[PartitionFiles]
    receipts: int
    item_rows: np.ndarray  # from an item's number in the files to its row
    first_sold: np.ndarray  # (items,) the position of each row's first receipt

    def __len__(self) -> int:
        return self.receipts

    def head(self, receipts: int) -> PartitionedSales:
        items = int(self.first_sold.searchsorted(receipts))
        return replace(self, receipts=receipts, **self.first_items(items))

    def partitions(self) -> Iterator[Sales]:
        for files in self.files:
            if end := int(files.read("receipts")["position"].searchsorted(self.receipts)):
                receipts, lines = files.span(0, end)
                keys = np.array(files.read("keys")[: receipts["customer"].max() + 1])
                yield self._as_sales(receipts, lines, keys)

    def between(self, first: int, end: int) -> Sales:
        pieces = []
        for files in self.files:
            bounds = files.read("receipts")["position"].searchsorted([first, min(end, len(self))])
            receipts, lines = files.span(*bounds)
            owners = np.zeros(len(receipts), np.int64)
            is_known = receipts["customer"] >= 0
            owners[is_known] = files.read("keys")[receipts["customer"][is_known]]
            pieces.append((receipts, lines, owners))
        receipts, lines, owners = map(np.concatenate, zip(*pieces, strict=True))
        order = receipts["position"].argsort()
        receipts, lines = receipts[order], lines[lines_of(_starts_of(receipts), order)]
        is_known = receipts["customer"] >= 0
        keys, receipts["customer"][is_known] = numbered_as_they_appear(owners[order][is_known])
        return self._as_sales(receipts, lines, keys)

    @cached_property
    def customer_keys(self) -> np.ndarray:
        return np.concatenate([partition.customer_keys for partition in self.partitions()])

    def _as_sales(self, receipts: np.ndarray, lines: np.ndarray, keys: np.ndarray) -> Sales:
        return self.with_receipts(
            time_ms=receipts["time_ms"].copy(),
            customer=receipts["customer"].copy(),
            store=receipts["store"].copy(),
            position=receipts["position"].copy(),
            starts=_starts_of(receipts),
            items=self.item_rows[lines["row"]],
            prices=lines["price"].copy(),
            costs=lines["cost"].copy(),
            is_prompted=lines["is_prompted"].copy(),
            customer_keys=keys,
        )


def _starts_of(receipts: np.ndarray) -> np.ndarray:
    return np.append(0, (receipts["end"] - receipts["start"]).cumsum())


class PartitionFiles:
    """They last as long as one command. Each read maps a file anew, so no page stays resident."""

    def __init__(self, folder: Path, **arrays: np.ndarray) -> None:
        self._folder = folder
        for name, array in arrays.items():
            np.save(folder / f"{name}.npy", array)

    def read(self, name: str) -> np.ndarray:
        return np.load(self._folder / f"{name}.npy", mmap_mode="r+")

    def span(self, first: int, end: int) -> tuple[np.ndarray, np.ndarray]:
        """Copies of some receipts and of their lines."""
        receipts = np.array(self.read("receipts")[first:end])
        if first >= end:
            return receipts, np.empty(0, SOLD)
        return receipts, np.array(self.read("lines")[receipts["start"][0] : receipts["end"][-1]])


def history_of(
    partitions: Sequence[pl.LazyFrame],
    partitioner: Partitioner,
    key_of_customer: Callable[[str], int],
    catalogue: Iterable[Listing] = (),
    prompted: np.ndarray = NONE_PROMPTED,
    *,
    is_unprompted: bool = False,
) -> SalesHistory:
    """As `sales_of`, for lines that are split by OWNER."""
    if len(partitions) == 1:
        lines = partitions[0]
        return sales_of(lines, key_of_customer, catalogue, prompted, is_unprompted=is_unprompted)
    listed = {item.item_id: item for item in catalogue}
    aliases = Aliases(listed.values())
    partitions = [with_aliases(lines, aliases) for lines in partitions]
    read = partial(
        undescribed_sales,
        key_of_customer=key_of_customer,
        prompted=prompted,
        is_unprompted=is_unprompted,
    )
    item_numbers: dict[str, int] = {}
    store_numbers: dict[str, int] = {}
    files = []
    for sales, ties in parallel.mapped(read, partitions):
        if len(sales):
            items = _numbers_of(sales.item_ids, item_numbers)[sales.items]
            stores = _numbers_of(sales.store_ids, store_numbers)[sales.store]
            starts = sales.starts
            columns = sales.time_ms, ties, starts[1:], starts[:-1], starts[1:], sales.customer
            arrays = {
                "receipts": np.rec.fromarrays([*columns, stores], _RECEIPT),
                "lines": sold_lines(items, sales.prices, sales.costs, sales.is_prompted),
                "keys": sales.customer_keys,
            }
            files.append(PartitionFiles(partitioner.new_folder(), **arrays))
    receipts = _number_receipts(files)
    order, first_sold = _items_as_they_appear(files, len(item_numbers))
    ids = list(item_numbers)
    return PartitionedSales(
        files=files,
        receipts=receipts,
        item_rows=order.argsort().astype(np.int32),
        first_sold=first_sold,
        store_ids=list(store_numbers),
        **described(pl.concat(partitions), [ids[at] for at in order.tolist()], listed),
    )


def _numbers_of(ids: list[str], numbers: dict[str, int]) -> np.ndarray:
    return np.array([numbers.setdefault(each, len(numbers)) for each in ids], np.int32)


def _number_receipts(files: list[PartitionFiles]) -> int:
    """Gives each receipt its position in the whole history, a span of time at once."""
    if not files:
        return 0
    times = files[0].read("receipts")["time_ms"]
    cuts = np.unique(times[:: -(-len(times) // len(files))]).tolist()
    done = 0
    for span in pairwise([-(2**62), *cuts, 2**62]):
        whole = (each.read("receipts") for each in files)
        own = [receipts[slice(*receipts["time_ms"].searchsorted(span))] for receipts in whole]
        keys = [np.concatenate([each[name] for each in own]) for name in ("tie", "time_ms")]
        ranks = np.lexsort(keys).argsort() + done
        for receipts in own:
            receipts["position"], ranks = ranks[: len(receipts)], ranks[len(receipts) :]
            done += len(receipts)
    return done


def _items_as_they_appear(files: list[PartitionFiles], count: int) -> tuple[np.ndarray, np.ndarray]:
    """The items' numbers in that order, and the position of the first receipt of each."""
    positions, lines = np.full(count, np.iinfo(np.int64).max), np.zeros(count, np.int64)
    for each in files:
        receipts = each.read("receipts")
        items, firsts = np.unique(each.read("lines")["row"], return_index=True)
        own = receipts["position"][receipts["end"].searchsorted(firsts, "right")]
        is_earlier = own < positions[items]
        positions[items[is_earlier]], lines[items[is_earlier]] = own[is_earlier], firsts[is_earlier]
    order = np.lexsort((lines, positions))
    return order, positions[order]
