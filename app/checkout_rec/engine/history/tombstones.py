"""A customer's erasure or opt-out, and which of their receipts it makes anonymous."""

from collections.abc import Iterable
from typing import NamedTuple

import orjson

from checkout_rec.compact_json import compact_json
from checkout_rec.engine.history.record import erased_record, header_of
from checkout_rec.ids import customer_key
from checkout_rec.receipts import CLOCK_SKEW_MS, DAY_MS, Receipt

# How much earlier than its time a sale may have been made, if it did not arrive as it was made: a
# date alone is stored as noon, and a clock may be set to another zone.
LATE_DOUBT_MS = 14 * 3_600_000
# A receipt from a clock that is plainly wrong may have waited in its till for this long.
WRONG_CLOCK_DOUBT_MS = 28 * DAY_MS
MASK_PREFIX = "anonymous:"
_SYNCHRONISED_MS = 2_000


class Tombstone(NamedTuple):
    erased_ms: int  # sales made up to this are anonymous; a later decision has a later time
    opted_out: bool

    def encode(self) -> bytes:
        return compact_json(self._asdict())

    @staticmethod
    def decode(value: bytes) -> Tombstone:
        return Tombstone(**orjson.loads(value))

    @staticmethod
    def of_all(tombstones: Iterable[Tombstone | None]) -> Tombstone | None:
        found = list(filter(None, tombstones))
        return Tombstone(max(found).erased_ms, any(t.opted_out for t in found)) if found else None

    def applied_to(self, record: bytes | None) -> bytes | None:
        return record if header_of(record).erased_ms >= self.erased_ms else erased_record(*self)

    def covers(self, receipt: Receipt) -> bool:
        """Unless the posted receipt is surely of a later sale."""
        ahead_ms = receipt.time_ms - receipt.arrived_ms
        if receipt.wrong_time_ms is not None:
            doubt_ms = WRONG_CLOCK_DOUBT_MS
        elif ahead_ms < -CLOCK_SKEW_MS:
            doubt_ms = LATE_DOUBT_MS
        else:
            doubt_ms = CLOCK_SKEW_MS if ahead_ms > _SYNCHRONISED_MS else 0
        return (
            self.opted_out or min(receipt.time_ms - doubt_ms, receipt.arrived_ms) <= self.erased_ms
        )


def tombstone_keys(secret: bytes, customer_id: str) -> list[int]:
    """Where a customer's tombstone may be. An e-mail address is erased in every letter case.

    New decisions are filed under the last key.
    """
    spellings = [customer_id, customer_id.lower()] if "@" in customer_id else [customer_id]
    return [customer_key(secret, spelling) for spelling in dict.fromkeys(spellings)]


def masked_receipt_id(secret: bytes, receipt_id: str) -> str:
    """A receipt id can name its customer. Its mask still tells when the sale comes again."""
    if receipt_id.startswith(MASK_PREFIX):
        return receipt_id
    return f"{MASK_PREFIX}{customer_key(secret, MASK_PREFIX + receipt_id) % (1 << 64):016x}"


def made_anonymous(secret: bytes, receipt: Receipt) -> Receipt:
    masked = masked_receipt_id(secret, receipt.receipt_id)
    return receipt._replace(receipt_id=masked, customer_id=None, sale_id=None)
