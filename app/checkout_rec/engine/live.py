"""The shop as its receipts show it now. A snapshot of it belongs to no model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from checkout_rec.engine import counts as c
from checkout_rec.engine import tape
from checkout_rec.engine.counts import Counts
from checkout_rec.engine.items import Items, padded
from checkout_rec.engine.wording import Wording
from checkout_rec.errors import Refusal
from checkout_rec.ids import text_key
from checkout_rec.models.context import SEASON, Demand
from checkout_rec.models.key_table import empty_table, put_rows
from checkout_rec.models.texts import Texts
from checkout_rec.receipts import DAY_MS, Line, Receipt

SNAPSHOT_FORMAT = 1
FORGOTTEN = 0.02  # a store's count of an item, half a year after its one sale there
Snapshot = tuple[dict[str, Any], dict[str, np.ndarray]]


def copied(snapshot: Snapshot) -> Snapshot:
    manifest, arrays = snapshot
    return manifest, {name: array.copy() for name, array in arrays.items()}


class Live:
    def __init__(self, items: Items) -> None:
        self.items = items
        self.counts = Counts(
            items=np.zeros((0, c.COLUMNS), np.float32),
            categories=np.zeros((len(items.categories), c.DECAYED), np.float32),
            receipts=np.zeros(c.DECAYED),
            scale=np.ones(c.DECAYED),
            leaders=np.full((len(c.LEADER_COLUMNS), c.LEADERS), c.NO_LEADER, np.int32),
            store_items=np.zeros((2, 2), np.int64),
            tape=np.zeros(tape.TAPE_WORDS, np.int32),
            latest=np.zeros(0, np.int32),
            state=np.zeros(1, c.STATE),
        )
        self.fit_items()

    def fit_items(self) -> None:
        """Gives the counts as many rows as the items have."""
        had, rows = len(self.counts.items), len(self.items.keys)
        if had == rows:
            return
        items = padded(self.counts.items, rows)
        items[had:, c.LAST_SOLD] = c.NEVER_SOLD
        self._replace(items=items, latest=padded(self.counts.latest, rows, tape.END))

    def see(self, receipt: Receipt, aliases: Callable[[str], str]) -> list[int]:
        """Counts a receipt's purchases, and gives the rows that are new or newly described."""
        net: dict[str, float] = {}
        lines: dict[str, Line] = {}
        for line in receipt.lines:
            item_id = aliases(line.item_id)
            net[item_id] = net.get(item_id, 0.0) + line.quantity
            if line.quantity > 0:
                lines[item_id] = line
        sold = {item_id: line for item_id, line in lines.items() if net[item_id] > 1e-6}
        if not sold:
            return []
        known = len(self.items)
        rows = self.items.add(list(sold))
        self.fit_items()
        changed = [
            row
            for row, line in self.items.reworded(rows.tolist(), sold.values())
            if self.items.describe(
                row, line, is_latest=self._is_latest(row, receipt.time_ms), is_new=row >= known
            )
        ]
        if changed:
            self.items.index(changed)
        self.count(
            np.array([receipt.time_ms]),
            np.array([text_key(receipt.store_id)]),
            np.array([0, len(rows)]),
            rows,
            np.array([line.price or 0 for line in sold.values()], np.float32),
        )
        return [*changed, *range(known, len(self.items))]

    def count(
        self,
        times_ms: np.ndarray,
        stores: np.ndarray,
        starts: np.ndarray,
        rows: np.ndarray,
        prices: np.ndarray,
    ) -> None:
        """Counts receipts whose items have rows already."""
        at_most = starts[-1] - starts[0] + len(times_ms)
        if self.counts.state["store_items"][0] + at_most > 0.7 * len(self.counts.store_items):
            self._resize_store_items(at_most)
        c.count_receipts(
            self.counts,
            self.items.keys,
            self.items.category_of,
            times_ms,
            stores,
            starts,
            rows,
            prices,
        )

    def leaders(self) -> np.ndarray:
        """What sells best now and usually. A row may stand twice."""
        return self.counts.leaders[self.counts.leaders != c.NO_LEADER]

    def best_sellers(self, rows: np.ndarray, most: int) -> np.ndarray:
        """Those of the rows that sell best over the season, best first."""
        lack = -self.counts.items[rows, SEASON]
        best = np.sort(np.argpartition(lack, most)[:most]) if len(rows) > most else slice(None)
        return rows[best][np.argsort(lack[best], kind="stable")]

    def snapshot(self) -> Snapshot:
        """It holds until the next receipt is counted, unless it is `copied`."""
        items, counts = self.items, self.counts
        arrays = counts._replace(
            items=counts.items[: len(items)],
            latest=counts.latest[: len(items)],
            tape=counts.tape[: counts.state["tape_end"][0]],
        )._asdict()
        return {"format": SNAPSHOT_FORMAT}, {
            **arrays,
            **items.ids.arrays("ids"),
            **items.names.arrays("names"),
            **items.cells.arrays("cells"),
            **Texts.of(items.categories).arrays("category_names"),
        }

    def restore(self, snapshot: Snapshot) -> None:
        """Uses up a snapshot, whose items may be numbered otherwise."""
        manifest, arrays = snapshot
        if manifest["format"] != SNAPSHOT_FORMAT:
            raise Refusal(
                f"The live counts have format {manifest['format']}. Upgrade checkout-rec."
            )
        saved = Counts(**{name: np.asarray(arrays[name]) for name in Counts._fields})
        rows = self.items.add(list(Texts.saved_in(arrays, "ids")))
        self.items.describe_all(
            *(Wording.saved_in(arrays, name, rows) for name in ("names", "cells"))
        )
        self.fit_items()
        counts = self.counts
        counts.items[rows], counts.latest[rows] = saved.items, saved.latest
        for name, values in zip(
            Texts.saved_in(arrays, "category_names"), saved.categories, strict=True
        ):
            if name in self.items.category_rows:
                counts.categories[self.items.category_rows[name]] = values
        counts.tape[: len(saved.tape)] = saved.tape
        tape.renumber(counts.tape, len(saved.tape), rows)
        self._replace(
            receipts=saved.receipts.copy(),
            scale=saved.scale.copy(),
            leaders=np.append(rows, np.int32(c.NO_LEADER))[saved.leaders],
            store_items=saved.store_items,  # workers share each page until one writes to it
            state=saved.state.copy(),
        )

    def _is_latest(self, row: int, time_ms: int) -> bool:
        """Whether the item has not sold since."""
        state = self.counts.state[0]
        clock = state["clock"] - max(state["newest_ms"] - time_ms, 0) / DAY_MS
        return bool(self.counts.items[row, c.LAST_SOLD] <= clock + c.SAME_MOMENT_DAYS)

    def _resize_store_items(self, extra: int) -> None:
        old = self.counts.store_items
        season = old.view(np.float32)[:, c.STORE_SEASON] * self.counts.scale[SEASON]
        kept = old[season > FORGOTTEN]
        table = empty_table(len(kept) + int(extra) + 1024)
        table[:, 1] = 0
        put_rows(table, kept[:, 0].copy(), kept[:, 1].copy())
        self.counts.state["store_items"] = len(kept)
        self._replace(store_items=table)

    def _replace(self, **arrays: np.ndarray) -> None:
        self.counts = self.counts._replace(**arrays)
        self.demand = Demand(*self.counts[:4], self.items.category_of)
