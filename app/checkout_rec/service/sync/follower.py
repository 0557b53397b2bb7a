"""Brings a worker's engines up to date with the store's tables, its log and the models."""

import asyncio
import logging
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass

from checkout_rec.errors import StoreUnavailable, UserError
from checkout_rec.service.observability.counters import Counters
from checkout_rec.service.observability.health import Health
from checkout_rec.service.sync.config_cache import ConfigCache
from checkout_rec.service.sync.engines import Engines
from checkout_rec.stores.table_names import ARCHIVE

log = logging.getLogger(__name__)


@dataclass
class Follower:
    _config: ConfigCache
    _engines: Engines
    _health: Health
    _counters: Counters
    _versions_on_trial: Callable[[], Collection[str]]

    async def load(self) -> None:
        """A worker that starts during an outage waits for its end."""
        while True:
            try:
                await self._config.refresh()
                await self._engines.reload(())
                with suppress(UserError):  # tills must not wait for the archive
                    await self._engines.follow_estimates()
                return await self.follow_log()
            except StoreUnavailable as outage:
                log.warning("Waiting for the store: %s", outage)
                await asyncio.sleep(1)

    async def follow_models(self) -> None:
        await self._engines.reload(self._versions_on_trial())

    async def follow_tables(self) -> None:
        try:
            await self._config.refresh()
        finally:
            self._engines.apply_constraints()
            self._counters.own.problems = len(self.problems())

    async def follow_log(self) -> None:
        try:
            await self._engines.catch_up()
        except StoreUnavailable:
            self._health.note_read(worked=False)
            raise
        self._health.note_read(worked=True)
        self._counters.own.newest_receipt_ms = self._engines.engine.newest_receipt_ms

    async def show_edits(self) -> None:
        """Makes an edit hold here at once. If that fails, the edit stands and is read later."""
        with suppress(StoreUnavailable):
            await self.follow_tables()

    async def show_catalogue_edits(self) -> None:
        await self.show_edits()
        with suppress(StoreUnavailable):
            await self._engines.follow_catalogue()
        await self._engines.check_backlogs()

    def problems(self) -> list[str]:
        """What keeps this worker from doing all of its job. No id or address is in them."""
        found = list(self._config.problems.values())
        if not self._engines.current.has_words:
            found.append(
                "The saved names of items are damaged, so nothing can be screened or offered. "
                "Run `checkout-rec archive`."
            )
        if self._config.checkpoint.origin and ARCHIVE not in self._config.revisions:
            found.append("The store lacks customers' histories. Run `checkout-rec archive`.")
        return found
