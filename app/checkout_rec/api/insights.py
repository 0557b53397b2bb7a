"""What the engine can say beyond an offer. These calls first take in the newest receipts."""

import asyncio
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from checkout_rec import limits
from checkout_rec.api.access import ADMIN_ONLY, ThisWorker, allow
from checkout_rec.api.schemas import Moment, OfferCount, OptionalId, Question
from checkout_rec.api.tills import ask_of
from checkout_rec.engine.asks import Ask
from checkout_rec.fields import Id, Text
from checkout_rec.service.keys import Key
from checkout_rec.service.offers import situation_of
from checkout_rec.service.worker import Worker

router = APIRouter(tags=["Insights"])
Admin = Annotated[Key, ADMIN_ONLY]


class RepurchaseQuestion(BaseModel):
    customer_id: Id
    store_id: OptionalId = None
    at: Moment | None = None
    within_days: Annotated[float, Field(gt=0, le=3650)] = 14
    n: Annotated[int, Field(ge=1, le=limits.REPURCHASES)] = 10


@router.get("/v1/repurchases")
async def repurchases(
    wanted: Annotated[RepurchaseQuestion, Query()], worker: ThisWorker, key: Admin
) -> Response:
    """What the customer has bought, by the probability of buying it again within the days."""
    question = Question.model_construct(**wanted.model_dump(exclude={"within_days"}))
    ask, record = await _newest(worker, ask_of(worker, key, question))
    return _answer(worker, worker.engine.repurchases(ask, record, wanted.within_days))


@router.get("/v1/next-categories")
async def get_next_categories(
    question: Annotated[Question, Query()], worker: ThisWorker, key: Admin
) -> Response:
    """The categories that are likeliest next, by CTransRec's Eq. 8."""
    return await post_next_categories(question, worker, key)


@router.post("/v1/next-categories")
async def post_next_categories(question: Question, worker: ThisWorker, key: Admin) -> Response:
    """The same, with the question as JSON."""
    ask, record, is_degraded = await situation_of(worker, ask_of(worker, key, question))
    categories = worker.engine.next_categories(ask, record)
    return _answer(worker, {"categories": categories, "degraded": is_degraded})


@router.post("/v1/explain")
async def explain(question: Question, worker: ThisWorker, key: Admin) -> Response:
    """The offers with the signals behind them. They are not logged, and join no experiment."""
    ask, record = await _newest(worker, ask_of(worker, key, question))
    return _answer(worker, worker.engine.explain(ask, record))


@router.get("/v1/items", dependencies=[allow("till")])
async def search_items(worker: ThisWorker, search: Text = "", n: OfferCount = 20) -> Response:
    """Finds items by id, barcode or name."""
    return _answer(worker, {"items": await asyncio.to_thread(worker.engine.search, search, n)})


async def _newest(worker: Worker, ask: Ask) -> tuple[Ask, bytes | None]:
    record = None if ask.customer is None else await worker.record_of(ask.customer)
    await worker.engines.catch_up()
    return ask, record


def _answer(worker: Worker, document: dict[str, Any]) -> Response:
    """Thousands of rows would spend far longer in FastAPI's encoder than in the engine."""
    versioned = document | {"model_version": worker.engine.model_version}
    body = orjson.dumps(versioned, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(body, media_type="application/json")
