"""Experiments, and what offers have sold and earned."""

import asyncio
from io import StringIO
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import Field

from checkout_rec.api import parts
from checkout_rec.fields import Document, Id
from checkout_rec.service.attribution import timeline
from checkout_rec.service.attribution.breakdown import LABELS, By
from checkout_rec.service.attribution.summary import summarise_activity
from checkout_rec.service.experiments import definitions
from checkout_rec.service.experiments.planning import plan_experiment
from checkout_rec.service.experiments.report import report_experiment
from checkout_rec.spreadsheets import ENCODING, write_rows

router = APIRouter(tags=["Experiments"])
Hours = Annotated[int, Query(ge=1, le=timeline.KEPT_HOURS)]
_ROWS_SHOWN = 20
# A spreadsheet has no room to explain, so its headers do.
_FIGURES = {
    "offers": "offers",
    "taken": "taken",
    "take_rate": "take_rate",
    "sales": "sales_from_taken_offers",
    "profit": "profit_from_taken_offers",
    "added_profit": "estimated_added_profit",
}


class NamedExperiment(Document):
    name: Id


class NewExperiment(NamedExperiment):
    arms: dict[Id, Annotated[float, Field(gt=0, le=100)]] = Field(
        description="Percent of traffic for `none` or each STRATEGY[:only_new][@MODEL_VERSION]",
        examples=[{"earn": 50, "none": 50}],
    )


@router.get("/v1/experiments")
async def list_experiments(store: parts.Store) -> dict[str, Any]:
    """Newest first."""
    experiments = await definitions.read_experiments(store)
    return {"experiments": [experiment.describe() for experiment in reversed(experiments)]}


@router.post("/v1/experiments")
async def start_experiment(
    new: NewExperiment, activity: parts.Activity, settings: parts.Settings, store: parts.Store
) -> dict[str, Any]:
    """Splits the traffic of every worker within a second."""
    started = await definitions.start_experiment(store, settings, new.name, new.arms)
    await activity.refresh_experiment()
    return started.describe()


@router.post("/v1/experiments/stop")
async def stop_experiment(
    named: NamedExperiment, activity: parts.Activity, store: parts.Store
) -> dict[str, Any]:
    """Sales that are open count when they are paid."""
    try:
        stopped = await definitions.stop_experiment(store, named.name)
    except definitions.UnknownExperiment as unknown:
        raise HTTPException(404, str(unknown)) from None
    await activity.refresh_experiment()
    return stopped.describe()


@router.get("/v1/experiments/report")
async def report(
    name: Id, engines: parts.Engines, settings: parts.Settings, store: parts.Store
) -> dict[str, Any]:
    """Each arm's figures, and the profit that it adds over `none`."""
    try:
        return await report_experiment(store, settings, engines.appraiser, name)
    except definitions.UnknownExperiment as unknown:
        raise HTTPException(404, str(unknown)) from None


@router.get("/v1/experiments/plan")
async def plan(
    engines: parts.Engines,
    settings: parts.Settings,
    store: parts.Store,
    lift_percent: Annotated[float, Query(gt=0, le=1000)] = 2,
    none_percent: Annotated[float, Query(ge=0.1, le=99.9)] = 50,
) -> dict[str, Any]:
    """How long a test must run to show an added profit of so many percent."""
    return await plan_experiment(store, settings, engines.appraiser, lift_percent, none_percent)


@router.get("/v1/activity", name="activity")
async def get_activity(
    engines: parts.Engines, settings: parts.Settings, store: parts.Store, hours: Hours = 24
) -> dict[str, Any]:
    """Offers, takes and money: over time, and for the best items, categories and stores."""
    summary = await summarise_activity(store, settings, engines.appraiser, hours)
    return summary | {f"by_{by}": summary[f"by_{by}"][:_ROWS_SHOWN] for by in LABELS}


@router.get("/v1/activity.csv", response_class=Response)
async def download_activity(
    engines: parts.Engines,
    settings: parts.Settings,
    store: parts.Store,
    hours: Hours = 24,
    by: By = "item",
) -> Response:
    """The same for every item, category or store, for a spreadsheet."""
    summary, text = await summarise_activity(store, settings, engines.appraiser, hours), StringIO()
    rows = ([row[name] for name in (*LABELS[by], *_FIGURES)] for row in summary[f"by_{by}"])
    await asyncio.to_thread(write_rows, text, [*LABELS[by], *_FIGURES.values()], rows)
    name = f"{'simulated-' * summary['simulated']}offers-by-{by}.csv"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(text.getvalue().encode(ENCODING), headers=headers, media_type="text/csv")
