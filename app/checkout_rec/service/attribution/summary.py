"""What offers have sold and earned in a period, with or without an experiment."""

import asyncio
from typing import Any

import numpy as np

from checkout_rec.clock import now_ms
from checkout_rec.engine.earnings.appraisal import Appraiser
from checkout_rec.engine.earnings.margins import margins_sentence
from checkout_rec.service.attribution import timeline
from checkout_rec.service.attribution.breakdown import LABELS, broken_down
from checkout_rec.service.attribution.progress import DAYS
from checkout_rec.service.attribution.reading import read_results
from checkout_rec.service.attribution.records import RESULTS
from checkout_rec.service.attribution.tail import GetAppraiser
from checkout_rec.settings import Settings
from checkout_rec.stores.store import Store
from checkout_rec.stores.table_names import ACTIVITY, SIMULATED


async def summarise_activity(
    store: Store, settings: Settings, get_appraiser: GetAppraiser, hours: int
) -> dict[str, Any]:
    until_ms, appraiser = now_ms(), await get_appraiser()
    since_ms = timeline.start_of(hours, until_ms)
    checkpoint, days = await read_results(store, settings, get_appraiser, DAYS, RESULTS, since_ms)

    def summarised() -> dict[str, Any]:
        results = np.concatenate([days, checkpoint.hours])
        results = results.compress(results["start_ms"] >= since_ms)
        return timeline.describe_timeline(checkpoint.timeline, hours, until_ms) | {
            f"by_{by}": broken_down(results, by, appraiser.items, checkpoint.store_ids)
            for by in LABELS
        }

    return await asyncio.to_thread(summarised) | await provenance(store, appraiser)


async def provenance(store: Store, appraiser: Appraiser) -> dict[str, Any]:
    """What must be said beside any figure of profit."""
    bases = appraiser.current().bases
    return {
        "margins": bases,
        "margins_summary": margins_sentence(bases),
        "simulated": bool((await store.entry(ACTIVITY, SIMULATED)).value),
    }
