"""A receipt, its net quantities, and how it is written in the log."""

from collections.abc import Callable
from typing import NamedTuple

import orjson

from checkout_rec import migrations
from checkout_rec.compact_json import compact_json

LOG_FORMAT = 2
DAY_MS = 86_400_000
CATEGORY_SEPARATOR = "|"
# The category that a till's age flag or alcohol tax puts an item in. Screening blocks it.
AGE_RESTRICTED = "Age restricted"
QUANTITY_DECIMALS = 6  # beyond these, a sum of weights holds only rounding errors

CLOCK_SKEW_MS = 5 * 60_000
# A clock that has lost its battery starts again in 1970 or 1980.
EARLIEST_MS = 347_155_200_000  # 1981


class Line(NamedTuple):
    item_id: str
    quantity: float = 1.0  # negative for a return
    price: float | None = None  # per unit
    category: str | None = None
    name: str | None = None
    cost: float | None = None  # per unit; tills write 0 where nobody has entered one


class Receipt(NamedTuple):
    receipt_id: str
    store_id: str  # "" when the till names none
    lane_id: str | None
    customer_id: str | None
    time_ms: int
    arrived_ms: int
    lines: list[Line]
    wrong_time_ms: int | None = None  # what the till said, where `time_ms` has replaced it
    sale_id: str | None = None  # what the till called the sale before it had a number

    @property
    def sale_names(self) -> tuple[str, ...]:
        """Those under which offers may have been asked for, the likelier first."""
        return (sale_name(self.sale_id), self.receipt_id) if self.sale_id else (self.receipt_id,)

    @property
    def stated_ms(self) -> int:
        """The till's own time, which its retries and its exports repeat."""
        return self.time_ms if self.wrong_time_ms is None else self.wrong_time_ms

    def with_plausible_time(self) -> Receipt:
        """A receipt from a wrong clock is kept under the time of its arrival."""
        if EARLIEST_MS <= self.time_ms <= self.arrived_ms + CLOCK_SKEW_MS:
            return self
        return self._replace(time_ms=self.arrived_ms, wrong_time_ms=self.time_ms)

    def net_quantities(self, item_of: Callable[[str], str] = str) -> dict[str, float]:
        """By item, in the order scanned. One that was scanned and then voided is left out."""
        totals: dict[str, float] = {}
        for line in self.lines:
            item_id = item_of(line.item_id)
            totals[item_id] = totals.get(item_id, 0.0) + line.quantity
        return {
            item_id: net
            for item_id, total in totals.items()
            if (net := total if total % 1 == 0 else round(total, QUANTITY_DECIMALS))
        }

    def encode(self) -> bytes:
        return compact_json((LOG_FORMAT, *self))

    @staticmethod
    def decode(entry: bytes) -> Receipt:
        fields = orjson.loads(entry)
        if fields[0] != LOG_FORMAT:
            fields = migrations.log_entry(fields)
        _, *head, lines, wrong_time_ms, sale_id = fields
        return Receipt._make([*head, list(map(Line._make, lines)), wrong_time_ms, sale_id])


def sale_name(sale_id: str) -> str:
    """It stands where a receipt id would, and is never taken for another sale's receipt id."""
    return f"\0{sale_id}"


def category_names(category: str | None) -> list[str]:
    """The distinct names in a category cell, the main one first."""
    names = (name.strip() for name in (category or "").split(CATEGORY_SEPARATOR))
    return list(dict.fromkeys(name for name in names if name))


def as_age_restricted(category: str | None) -> str:
    return CATEGORY_SEPARATOR.join(dict.fromkeys([*category_names(category), AGE_RESTRICTED]))
