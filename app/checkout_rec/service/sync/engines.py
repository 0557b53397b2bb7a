"""The engines of one worker: the current model's, and one for each model on trial.

An engine is built in a thread, brought up to the log's end, and then swapped in whole.
"""

import asyncio
import gc
import logging
import time
from collections.abc import Collection, Iterator

from checkout_rec.engine.earnings.appraisal import Appraiser
from checkout_rec.engine.earnings.response import Estimates
from checkout_rec.engine.engine import Engine
from checkout_rec.errors import UserError
from checkout_rec.models.saved import Model
from checkout_rec.service.attribution.reading import read_estimates
from checkout_rec.service.observability.counters import LOAD_FAILURES, Counters
from checkout_rec.service.sync.config_cache import ConfigCache
from checkout_rec.service.sync.live_engine import Listener, LiveEngine, Start
from checkout_rec.service.sync.starts import load_start, salvage_start
from checkout_rec.settings import Settings
from checkout_rec.stores.log_copies import LogCopies
from checkout_rec.stores.model_store import ModelStore
from checkout_rec.stores.store import Store
from checkout_rec.stores.table_names import ACTIVITY, INSTALLATION

log = logging.getLogger(__name__)
_FIRST_REST_SECONDS, _LONGEST_REST_SECONDS = 15, 900


class Engines:
    current: LiveEngine  # once `reload` has run

    def __init__(
        self,
        store: Store,
        settings: Settings,
        models: ModelStore,
        copies: LogCopies,
        config: ConfigCache,
        counters: Counters,
    ) -> None:
        self.on_trial: dict[str, LiveEngine] = {}
        self.listeners: list[Listener] = []
        self._store, self._models, self._config, self._counters = store, models, config, counters
        self._copies, self._settings = copies, settings
        self._estimates, self._estimates_file, self._activity_revision = Estimates.of(), "", 0
        self._serving: LiveEngine | None = None
        self._checkpoint = config.checkpoint
        self._lock = asyncio.Lock()
        # What failed to load: when it may be tried again, and how long it was left alone.
        self._resting: dict[str | None, tuple[float, float]] = {}

    @property
    def engine(self) -> Engine:
        """The current model's. Ask again after an `await`, since it may have been swapped."""
        return self.current.engine

    def apply_constraints(self) -> None:
        for live in (self.current, *self.on_trial.values()):
            live.apply_constraints(self._config.constraints)
        if self._checkpoint is not self._config.checkpoint:  # whoever saved it, it serves all
            self._checkpoint, self.current.unsaved_receipts = self._config.checkpoint, 0

    async def follow_catalogue(self) -> None:
        for live in (self.current, *self.on_trial.values()):
            await live.follow_catalogue(self._store, self._config.revisions)

    async def appraiser(self) -> Appraiser:
        return self.engine.appraiser

    async def follow_estimates(self) -> None:
        """Takes in what has been learned from offers, and keeps the items' appraisals fresh."""
        revision = self._config.revisions.get(ACTIVITY, 0)
        try:
            if revision != self._activity_revision:
                if found := await read_estimates(self._store, self._settings, self._estimates_file):
                    self._estimates_file, self._estimates = found
                self._activity_revision = revision
        finally:
            for live in (self.current, *self.on_trial.values()):
                await live.appraise(self._estimates)

    async def check_backlogs(self) -> None:
        for live in (self.current, *self.on_trial.values()):
            await live.check_backlog()

    async def catch_up(self) -> None:
        await self.current.catch_up(self._store, self.listeners)
        for live in list(self.on_trial.values()):
            await live.catch_up(self._store)

    async def reload(self, versions_on_trial: Collection[str]) -> None:
        """Brings each engine to its model and to the newest snapshot's origin."""
        async with self._lock:
            for version in await asyncio.to_thread(list, self._versions_by_preference()):
                if live := await self._provide(version, self._serving):
                    self._serve(live)
                    break
            else:
                raise UserError("No engine could be built. See the messages above.")
            self.on_trial = {v: old for v, old in self.on_trial.items() if v in versions_on_trial}
            for version in set(versions_on_trial) - {self.current.version}:
                if live := await self._provide(version, self.on_trial.get(version)):
                    self.on_trial[version] = live

    def _versions_by_preference(self) -> Iterator[str | None]:
        """The current version, and then the last good one. None stands for no model."""
        try:
            yield self._models.current().version
            yield self._serving.version if self._serving else self._models.previous()
        except UserError as error:
            if not self._is_resting("the model store"):
                self._note_failure("the model store", error)
            yield self._serving.version if self._serving else None
        yield None

    async def _provide(self, version: str | None, old: LiveEngine | None) -> LiveEngine | None:
        """The old engine if it is up to date, or a new one; None if the model does not load."""
        kept = old if old and old.version == version else None
        if self._is_resting(version) or (kept and not self._is_outdated(kept)):
            return kept
        await self._config.refresh()  # nothing is built while the log cannot be read
        try:
            model = kept.model if kept else await asyncio.to_thread(self._load_model, version)
            live = await LiveEngine.build(
                self._store, model, await self._start(), self._config.constraints
            )
            await asyncio.to_thread(live.engine.warm_up)
        except Exception as error:
            self._note_failure(version, error)
            return kept
        await live.catch_up(self._store)
        await live.follow_catalogue(self._store, self._config.revisions)
        await live.appraise(self._estimates)
        if old and old is self._serving:
            # Listeners hear the serving engine, and must miss nothing that the new one has passed.
            await old.catch_up(self._store, self.listeners)
        live.apply_constraints(self._config.constraints)
        return live

    def _is_outdated(self, live: LiveEngine) -> bool:
        newest = self._config.checkpoint
        return newest.origin != live.origin and not self._is_resting(newest.name)

    def _load_model(self, version: str | None) -> Model | None:
        return Model.from_bundle(version, *self._models.load(version)) if version else None

    async def _start(self) -> Start:
        newest = self._config.checkpoint
        sources = self._models, self._copies, newest
        installed = self._config.revisions[INSTALLATION]
        try:
            return await asyncio.to_thread(load_start, *sources, installed=installed)
        except UserError as error:
            self._note_failure(newest.name, error)
        if self._serving and self._serving.has_words:
            return Start(*await self._serving.snapshot())
        return await asyncio.to_thread(salvage_start, *sources, installed=installed)

    def _serve(self, live: LiveEngine) -> None:
        if live is self._serving:
            return
        self.current = self._serving = live
        self._checkpoint = self._config.checkpoint
        slot = self._counters.own
        slot.model_version = (live.version or "").encode()
        slot.trained_at_ms = live.model.trained_at_ms if live.model else 0
        log.info("Serving %s.", f"model {live.version}" if live.version else "without a model")
        asyncio.get_running_loop().call_later(1, gc.collect)  # the old engine is large

    def _is_resting(self, name: str | None) -> bool:
        return name in self._resting and time.monotonic() < self._resting[name][0]

    def _note_failure(self, name: str | None, error: Exception) -> None:
        _, last_rest = self._resting.get(name, (0, 0))
        rest = min(2 * last_rest or _FIRST_REST_SECONDS, _LONGEST_REST_SECONDS)
        self._resting[name] = time.monotonic() + rest, rest
        self._counters.add(LOAD_FAILURES)
        trace = None if isinstance(error, UserError) else error
        log.error("Cannot load %s: %s Trying again in %d s.", name, error, rest, exc_info=trace)
