"""Work on the receipts log that one worker at a time does for all. Doing it twice is harmless."""

import asyncio
import secrets
from collections import OrderedDict
from contextlib import suppress

import orjson

from checkout_rec.clock import now_ms
from checkout_rec.engine.history.tombstones import made_anonymous
from checkout_rec.engine.screening.screener import Cause
from checkout_rec.errors import EditConflict
from checkout_rec.ids import text_key
from checkout_rec.receipts import DAY_MS, Receipt
from checkout_rec.service.histories import Visit, add_visits
from checkout_rec.service.rule_edits import store_inferences
from checkout_rec.service.sync.config_cache import ConfigCache, checkpoint_of
from checkout_rec.service.sync.engines import Engines
from checkout_rec.service.timing import paced
from checkout_rec.stores.decisions import has_archived
from checkout_rec.stores.log_copies import LogCopies
from checkout_rec.stores.model_store import ModelStore
from checkout_rec.stores.protocol import Positions
from checkout_rec.stores.store import Store
from checkout_rec.stores.table_names import APPLIED, ARCHIVE, INSTALLATION, LAST_SALES, LIVE, UPKEEP

CHECKPOINT_RECEIPTS = 25_000  # a worker that starts replays about this many at most
HEAD_START_SECONDS = 2  # for a worker that is alive to finish its own checkouts first
COPY_SECONDS = 10  # well within the minute after which a till confirms a receipt
_TURN_SECONDS = 6
_BATCH, _BATCHES_A_TURN = 256, 64
_RECEIPTS_A_COPY = 10_000
_REMEMBERED_CHECKOUTS = 20_000
_SILENT_MS, _CLOSED_MS = DAY_MS, 7 * DAY_MS
_LAST_SALE_STEP_MS = 600_000


class Upkeep:
    def __init__(
        self,
        store: Store,
        models: ModelStore,
        copies: LogCopies,
        config: ConfigCache,
        engines: Engines,
    ) -> None:
        self._copies, self._name = copies, secrets.token_bytes(8)
        self._copied_through: Positions | None = None
        self._inferred: dict[str, Cause] = {}
        self._store, self._models, self._config, self._engines = store, models, config, engines
        self._completed: OrderedDict[int, None] = OrderedDict()
        self._done_through: Positions | None = None

    def note_complete(self, receipt: Receipt) -> None:
        """This worker has put the receipt in its customer's record, so it needs no repair."""
        self._completed[_mark_of(receipt)] = None
        if len(self._completed) > _REMEMBERED_CHECKOUTS:
            self._completed.popitem(last=False)

    async def run_in_turn(self) -> None:
        if self.is_due() and await self._has_turn("upkeep", _TURN_SECONDS):
            await self.run()

    async def copy_log_in_turn(self) -> None:
        has_news = self._copied_through != self._engines.current.positions
        if has_news and await self._has_turn("copying", COPY_SECONDS):
            await self.copy_log()

    async def _has_turn(self, job: str, seconds: int) -> bool:
        return await self._store.claim(text_key(job), self._name, seconds=seconds) == self._name

    def is_due(self) -> bool:
        return self._done_through != self._engines.current.positions

    async def run(self) -> None:
        goal = self._engines.current.positions
        start = positions = orjson.loads((await self._store.entry(UPKEEP, "read")).value or b"{}")
        last_sales: dict[str, int] = {}
        visits: list[Visit] = []
        is_through = False
        for _ in range(_BATCHES_A_TURN):
            entries, positions = await self._store.read("receipts", positions, limit=_BATCH)
            async for entry in paced(entries):
                receipt = Receipt.decode(entry)
                last_sales[receipt.store_id] = receipt.arrived_ms
                visits += self._doubtful_visit(receipt)
            has_passed = all(positions.get(part, "") >= at for part, at in goal.items())
            if is_through := has_passed or not entries:
                break
        if visits:
            await asyncio.sleep(HEAD_START_SECONDS)
            await add_visits(self._store, visits)
        if positions != start:
            await self._save_last_sales(last_sales)
            await self._store.put(UPKEEP, {"read": orjson.dumps(positions)})
        if is_through:
            self._done_through = goal
        await self._save_checkpoint()

    async def copy_log(self) -> None:
        """Puts new receipts beside the archive, in case the store loses its contents."""
        goal = self._engines.current.positions
        positions = orjson.loads((await self._store.entry(UPKEEP, "copied")).value or b"{}")
        installed = (await self._store.revisions())[INSTALLATION]
        if has_archived(await self._store.entry(ARCHIVE, APPLIED)):
            await asyncio.to_thread(self._copies.refuse_wrong_archive, installed=installed)
        while True:
            entries: list[bytes] = []
            while len(entries) < _RECEIPTS_A_COPY:
                more, positions = await self._store.read("receipts", positions, limit=_BATCH)
                entries += [self._as_copied(entry) async for entry in paced(more)]
                if len(more) < _BATCH // 8:
                    break
            if entries:
                await asyncio.to_thread(self._copies.write, entries, installed=installed)
                await self._store.put(UPKEEP, {"copied": orjson.dumps(positions)})
            if len(entries) < _RECEIPTS_A_COPY:
                self._copied_through = goal
                return

    async def store_lasting_inferences(self) -> None:
        """Those that stood at the last call too: half of a catalogue's import may mislead."""
        earlier, self._inferred = (
            self._inferred,
            self._engines.engine.assortment.unstored_inferences(),
        )
        await store_inferences(
            self._store, {item: earlier[item] for item in earlier.keys() & self._inferred}
        )

    def _as_copied(self, entry: bytes) -> bytes:
        if not self._config.tombstones:
            return entry
        receipt = Receipt.decode(entry)
        tombstone = self._config.tombstone_of(receipt.customer_id)
        is_erased = tombstone and tombstone.covers(receipt)
        return made_anonymous(self._config.secret, receipt).encode() if is_erased else entry

    def silent_stores(self) -> int:
        ages = (now_ms() - sold_ms for sold_ms in self._config.last_sales.values())
        return sum(_SILENT_MS < age < _CLOSED_MS for age in ages)

    def _doubtful_visit(self, receipt: Receipt) -> list[Visit]:
        """Its worker may have died between the commit and the record."""
        if receipt.customer_id is None or _mark_of(receipt) in self._completed:
            return []
        tombstone = self._config.tombstone_of(receipt.customer_id)
        if tombstone and tombstone.covers(receipt):
            return []
        customer = self._config.customer_key(receipt.customer_id)
        tombstone = self._config.tombstone_of_history(receipt.customer_id)
        return [Visit.of(self._engines.engine, customer, receipt, tombstone, is_retry=True)]

    async def _save_last_sales(self, last_sales: dict[str, int]) -> None:
        saved = self._config.last_sales
        news = {
            store_id: b"%d" % time_ms
            for store_id, time_ms in last_sales.items()
            if time_ms > saved.get(store_id, 0) + _LAST_SALE_STEP_MS
        }
        if news:
            await self._store.put(LAST_SALES, news)

    async def _save_checkpoint(self) -> None:
        live = self._engines.current
        if live.unsaved_receipts < CHECKPOINT_RECEIPTS:
            return
        live.unsaved_receipts = 0
        value, revision = await self._store.entry(LIVE, "snapshot")
        old = checkpoint_of(value)
        if old.origin != live.origin:
            return  # these counts are about to be replaced
        snapshot, checkpoint = await live.snapshot()
        name = await asyncio.to_thread(self._models.save_live, *snapshot)
        saved = orjson.dumps(checkpoint._replace(name=name)._asdict())
        with suppress(EditConflict):
            await self._store.put(LIVE, {"snapshot": saved}, expect={"snapshot": revision})
            await asyncio.to_thread(self._models.prune_live, {name, old.name or name})


def _mark_of(receipt: Receipt) -> int:
    return hash((receipt.store_id, receipt.receipt_id, receipt.lane_id, receipt.arrived_ms))
