"""Builds the parts of one worker process, and runs their background jobs.

No part knows the worker: each is given the other parts that it needs.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from checkout_rec.service.jobs import repeating
from checkout_rec.service.keys import Keyring, admin_key
from checkout_rec.service.observability.counters import ERRORS, Counters
from checkout_rec.service.observability.health import Health
from checkout_rec.service.serving.activity import Activity
from checkout_rec.service.serving.checkouts import Checkouts
from checkout_rec.service.serving.displays import Displays
from checkout_rec.service.serving.offers import Offers
from checkout_rec.service.sync.config_cache import ConfigCache
from checkout_rec.service.sync.engines import Engines
from checkout_rec.service.sync.follower import Follower
from checkout_rec.service.sync.upkeep import COPY_SECONDS, Upkeep
from checkout_rec.settings import Settings
from checkout_rec.stores.connect import open_store
from checkout_rec.stores.log_copies import LogCopies
from checkout_rec.stores.model_store import ModelStore
from checkout_rec.stores.store import Store

_LOG_SECONDS, _TABLES_SECONDS, _UPKEEP_SECONDS, _PROBE_SECONDS = 0.1, 0.2, 2.0, 2.0
_MODELS_SECONDS, _S3_MODELS_SECONDS = 0.25, 2.0


class Worker:
    def __init__(self, settings: Settings, store: Store, counters: Counters) -> None:
        self.settings, self.store, self.counters = settings, store, counters
        self.models, copies = ModelStore(settings), LogCopies(settings)
        self.keys = Keyring(admin_key(settings))
        self.config = config = ConfigCache(store, self.keys)
        self.health = health = Health(store, counters)
        self.engines = engines = Engines(store, settings, self.models, copies, config, counters)
        self.upkeep = upkeep = Upkeep(store, self.models, copies, config, engines)
        self.activity = activity = Activity(store, settings, engines.appraiser)
        self.follower = Follower(config, engines, health, counters, lambda: activity.model_versions)
        self.offers = offers = Offers(store, engines, activity, health, counters)
        self.checkouts = Checkouts(
            store, config, engines, activity, offers, upkeep, health, counters
        )
        self.displays = Displays()
        activity.listeners.append(self.displays.offered)
        engines.listeners += [activity.paid, self.displays.paid]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Begins once the worker is warm, with the keys, rules, model and whole log taken in."""
        follower, upkeep = self.follower, self.upkeep
        await follower.load()
        is_remote = "://" in self.settings.models_location
        models_seconds = _S3_MODELS_SECONDS if is_remote else _MODELS_SECONDS
        jobs = {
            "Following receipts": (follower.follow_log, _LOG_SECONDS),
            "Following rules and keys": (follower.follow_tables, _TABLES_SECONDS),
            "Following the catalogue": (self.engines.follow_catalogue, _TABLES_SECONDS),
            "Following what is learned": (self.engines.follow_estimates, _TABLES_SECONDS),
            "Screening": (self.engines.check_backlogs, _LOG_SECONDS),
            "Writing to the store": (self.health.probe_writes, _PROBE_SECONDS),
            "Copying receipts beside the archive": (upkeep.copy_log_in_turn, _UPKEEP_SECONDS),
            "Copying decisions beside the archive": (self.store.save_decisions, COPY_SECONDS),
            "Storing inferred blocks": (upkeep.store_lasting_inferences, COPY_SECONDS),
            "Loading models": (follower.follow_models, models_seconds),
            "Upkeep": (upkeep.run_in_turn, _UPKEEP_SECONDS),
        }
        on_fault = partial(self.counters.add, ERRORS)
        async with self.activity.running(on_fault), repeating(jobs, on_fault):
            yield


@asynccontextmanager
async def running_worker(settings: Settings, counters: Counters) -> AsyncIterator[Worker]:
    async with open_store(settings) as store:
        worker = Worker(settings, store, counters)
        async with worker.running():
            yield worker
