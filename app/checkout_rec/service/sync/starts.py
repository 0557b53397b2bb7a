"""Finds the live counts from which an engine starts, as far as they can still be read."""

import asyncio
from contextlib import suppress

from checkout_rec.engine.earnings.appraisal import Appraiser
from checkout_rec.engine.live.sales import WORDS
from checkout_rec.errors import UserError
from checkout_rec.service.attribution.tail import GetAppraiser
from checkout_rec.service.store_list import unknown_stores
from checkout_rec.service.sync.config_cache import Checkpoint, ConfigCache, checkpoint_of
from checkout_rec.service.sync.live_engine import LiveEngine, Start
from checkout_rec.settings import Settings
from checkout_rec.stores.log_copies import LogCopies
from checkout_rec.stores.model_store import ModelStore
from checkout_rec.stores.store import Store
from checkout_rec.stores.table_names import INSTALLATION, LIVE


async def engine_without_model(store: Store, settings: Settings) -> LiveEngine:
    """It knows every item and block that a worker does, for a command to ask about."""
    config = ConfigCache(store)
    await config.refresh()
    sources = ModelStore(settings), LogCopies(settings), config.checkpoint
    installed = config.revisions[INSTALLATION]
    try:
        start = await asyncio.to_thread(load_start, *sources, installed=installed)
    except UserError:
        start = await asyncio.to_thread(salvage_start, *sources, installed=installed)
    live = await LiveEngine.build(store, None, start, config.constraints)
    await live.catch_up(store)
    return live


async def stores_never_seen(store: Store, settings: Settings, named: list[str]) -> list[str]:
    """Building an engine takes seconds in a large shop, so the snapshot's list is tried first."""
    if name := checkpoint_of((await store.entry(LIVE, "snapshot")).value).name:
        with suppress(UserError):  # a damaged one
            manifest, _ = ModelStore(settings).load_live(name, only=())
            if set(named) <= set(manifest.get("store_ids", ())):
                return []
    return await unknown_stores(store, (await engine_without_model(store, settings)).engine, named)


def appraiser_for(store: Store, settings: Settings) -> GetAppraiser:
    """For a command. The engine is built when it is first needed."""
    built: list[Appraiser] = []

    async def get() -> Appraiser:
        if not built:
            built.append((await engine_without_model(store, settings)).engine.appraiser)
        return built[0]

    return get


def load_start(
    models: ModelStore, copies: LogCopies, checkpoint: Checkpoint, *, installed: int
) -> Start:
    """Raises UserError if the snapshot is damaged."""
    snapshot = models.load_live(checkpoint.name) if checkpoint.name else None
    return Start(snapshot, checkpoint, lost_receipts=_lost_receipts(copies, installed))


def salvage_start(
    models: ModelStore, copies: LogCopies, checkpoint: Checkpoint, *, installed: int
) -> Start:
    """The items' words without their counts, or else nothing. No checkpoint descends from it."""
    unsaved = checkpoint._replace(origin=None)
    try:
        words = models.load_live(checkpoint.name or "", only=WORDS)
        return Start(words, unsaved, lost_receipts=_lost_receipts(copies, installed))
    except UserError:
        return Start(None, unsaved, has_words=False)


def _lost_receipts(copies: LogCopies, installed: int) -> list[bytes]:
    return list(copies.entries(copies.from_earlier_stores(installed=installed)))
