"""What a customer will buy again and when, and which category comes next."""

from itertools import islice
from typing import Any

import numpy as np

from checkout_rec.engine.scene import Request, Scene
from checkout_rec.errors import Refusal
from checkout_rec.models.context import NO_CATEGORY
from checkout_rec.models.ctransrec import query_of, scores_of
from checkout_rec.models.ctrec.forecast import Outlook, forecast, outlook_of
from checkout_rec.receipts import category_names


def repurchases(
    scene: Scene, request: Request, within_days: float
) -> dict[str, list[dict[str, Any]]]:
    model, items, past, n = scene.model, scene.items, request.past, request.ask.n
    if not len(past.rows):
        return {"items": [], "categories": []}
    if not model or not model.ctrec:
        raise Refusal(
            "No repurchase model is live. Run `checkout-rec train`, which fits one once customers "
            "have come back often enough."
        )
    state = scene.ctrec_state(model, request)
    ahead = forecast(model.ctrec, state, past, scene.live.demand, request.day, within_days)
    sellable = set(past.rows[scene.eligible(request, past.rows)].tolist())
    return {
        "items": [
            _named(scene, row) | chance | {"eligible": row in sellable}
            for row, chance in _likeliest(ahead.items, n)
        ],
        "categories": [
            {"category": items.categories[row], **chance}
            for row, chance in _likeliest(ahead.categories, n)
        ],
    }


def due_items(scene: Scene, request: Request, within_days: float) -> list[dict[str, Any]]:
    """The likeliest repurchases among the items that may be offered."""
    model, past = scene.model, request.past
    rows = past.rows[scene.eligible(request, past.rows)]
    if not len(rows) or not model or not model.ctrec:
        return []
    state, demand = scene.ctrec_state(model, request), scene.live.demand
    ahead = outlook_of(model.ctrec, state, past, demand, request.day, within_days, rows)
    return [_named(scene, row) | chance for row, chance in _likeliest(ahead, request.ask.n)]


def _named(scene: Scene, row: int) -> dict[str, Any]:
    return {"item_id": scene.items.ids[row], "name": scene.items.names[row]}


def _likeliest(outlook: Outlook, n: int) -> list[tuple[int, dict[str, float | None]]]:
    order = np.argsort(-outlook.probability, kind="stable")[:n]
    chances = outlook.probability[order].astype(float).round(6).tolist()
    waits = outlook.median_days[order].astype(float).round(1).tolist()
    return [
        (row, {"probability": chance, "due_in_days": None if wait != wait else wait})
        for row, chance, wait in zip(outlook.rows[order].tolist(), chances, waits, strict=True)
    ]


def next_categories(scene: Scene, request: Request) -> list[dict[str, Any]]:
    """Eq. 8 over the categories that hold something to offer, less those in the cart already."""
    model, items = scene.model, scene.items
    if not model or not model.next_category:
        return []
    context, gap_days = scene.context(request)
    held = {
        items.category_rows.get(name, NO_CATEGORY)
        for row in context.tolist()
        for name in category_names(items.cells[row])
    }
    rows = np.array(sorted(held - {NO_CATEGORY}), np.int32)
    query = query_of(model.next_category, request.customer_row, rows, gap_days)
    every = np.arange(len(items.categories), dtype=np.int32)
    scores = scores_of(model.next_category, query, every).astype(float)
    chances = np.exp(scores - scores.max())
    chances /= chances.sum()
    is_open = np.ones(len(every), bool)
    is_open[NO_CATEGORY] = False
    if len(request.cart):
        is_open[rows] = False
    if request.ask.only_new:
        is_open[items.category_of[request.past.rows]] = False
    ranked = every[is_open][np.argsort(-chances[is_open], kind="stable")].tolist()
    sellable = (row for row in ranked if len(scene.eligible(request, items.rows_in(row), 1)))
    best = islice(sellable, request.ask.n)
    return [
        {"category": items.categories[row], "score": round(chances[row].item(), 6)} for row in best
    ]
