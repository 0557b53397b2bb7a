"""What has been read from customers' records lately, since a screen asks again on every scan."""

from dataclasses import dataclass

import numpy as np
from xxhash import xxh3_64_intdigest

from checkout_rec.engine.asks import Ask
from checkout_rec.engine.past import past_of
from checkout_rec.engine.record import Header, parts_of
from checkout_rec.models.context import Past
from checkout_rec.receipts import DAY_MS

CLOCK_SKEW_MS = DAY_MS
KEPT_BYTES = 36 << 20
_BYTES_BESIDE_RECORD = 1_900
_NOTHING_KEPT = (0, 0, None)


@dataclass(slots=True)
class Profile:
    header: Header
    newest_ms: int
    past: Past
    passes: np.ndarray
    ctrec_state: np.ndarray | None = None  # filled in when first needed, so posting never waits


class Profiles:
    """One for each customer, with a digest of the record, so a new receipt is never missed."""

    def __init__(self) -> None:
        self._kept: dict[int | None, tuple[int, int, Profile]] = {}  # digest, bytes, profile
        self._bytes = 0

    def forget(self) -> None:
        """For when the items' rows or the model change."""
        self._kept.clear()
        self._bytes = 0

    def read(self, record: bytes, ask: Ask, table: np.ndarray, slots: np.ndarray) -> Profile:
        digest = xxh3_64_intdigest(record)
        kept_digest, kept_bytes, profile = self._kept.get(ask.customer, _NOTHING_KEPT)
        if profile and kept_digest == digest and profile.newest_ms <= ask.at_ms:
            return profile
        parts = parts_of(record)
        newest_ms = parts.baskets.item(0)[0] if parts.header.baskets else ask.at_ms
        is_ahead = ask.is_now and ask.at_ms < newest_ms <= ask.at_ms + CLOCK_SKEW_MS
        at_ms = newest_ms if is_ahead else ask.at_ms
        profile = Profile(parts.header, newest_ms, *past_of(parts, at_ms, table, slots))
        if newest_ms <= at_ms and profile.past.visits:
            size = 3 * len(record) + _BYTES_BESIDE_RECORD
            self._kept[ask.customer] = digest, size, profile
            self._bytes += size - kept_bytes
            if self._bytes > KEPT_BYTES:
                self.forget()
        return profile
