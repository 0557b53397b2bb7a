"""Goes on from the live model, where only some days' receipts are new.

CTransRec and the ranker learn from those, and all that is counted is counted again. CTRec's
networks and the calibration read rates and shares, which keep their meaning, so they stay.
"""

from collections.abc import Collection
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np

from checkout_rec.engine.features.schema import FEATURE_NAMES
from checkout_rec.engine.retrieval.schema import SOURCE_NAMES
from checkout_rec.models.saved import Model
from checkout_rec.receipts import DAY_MS
from checkout_rec_trainer.backtesting.replay import Replay, Timeline
from checkout_rec_trainer.fitting import stages
from checkout_rec_trainer.fitting.blend import Stretch, ranker_rows
from checkout_rec_trainer.fitting.ctransrec.categories import fit_categories
from checkout_rec_trainer.fitting.ctransrec.fit import Start, fit_ctransrec
from checkout_rec_trainer.fitting.ctransrec.options import Options
from checkout_rec_trainer.fitting.ctransrec.retrieval import choose_retrieval, with_head_like
from checkout_rec_trainer.fitting.ctrec.fit import Fitted, recounted, why_no_ctrec
from checkout_rec_trainer.fitting.earlier_rows import EarlierRows
from checkout_rec_trainer.fitting.promotion_check import FEWEST_TO_COMPARE
from checkout_rec_trainer.fitting.ranker import fit_ranker
from checkout_rec_trainer.fitting.stages import Parts, Trained
from checkout_rec_trainer.sales import SalesHistory

# Since the last fresh training: days of sales, and new receipts as a share of those it had.
MOST_DAYS, MOST_GROWTH = 28, 0.25
MOST_CHANGE = 0.05  # of that training's receipts, and of the live model's customers
MOST_HELD_BACK = 1_000  # receipts, for the promotion check
# Held-back receipts up to this share of the history wait for the next night, since adding them
# means counting everything a second time.
NEGLIGIBLE = 0.001
MOST_REPLAYED, HIDES = 3_000, 4  # receipts for the ranker, and questions about each


class Live(NamedTuple):
    model: Model
    manifest: dict[str, Any]


def lineage_of(sales: SalesHistory, options: Options, undone_imports: int) -> dict[str, Any]:
    """What a fresh training notes, by which later ones tell whether they can go on from it."""
    chosen = {name: value for name, value in asdict(options).items() if name != "threads"}
    return {
        "options": chosen,
        "undone_imports": undone_imports,
        "receipts": len(sales),
        "newest_ms": sales.newest_ms,
    }


def why_afresh(live: Live | None, sales: SalesHistory, now: dict[str, Any]) -> str | None:
    """None if training can go on from the live model. `now` is today's lineage."""
    if live is None:
        return "there is no live model"
    model, manifest = live
    fresh = manifest.get("lineage")
    if not fresh or (manifest["sources"], manifest["features"]) != (
        list(SOURCE_NAMES),
        list(FEATURE_NAMES),
    ):
        return "the live model is of an earlier release"
    if fresh["options"] != now["options"]:
        return "the live model has other options"
    if fresh["undone_imports"] != now["undone_imports"]:
        return "an import has been undone"
    if model.ranker is None or (model.ctrec is None and not why_no_ctrec(sales)):
        return "the live model had too few receipts for all of its parts"
    seen = _receipts_until(sales, manifest["newest_ms"])
    if seen == len(sales):
        return "no receipt is dated after the newest that the live model knows"
    found = np.count_nonzero(EarlierRows.of(model, sales, seen).customers >= 0)
    older = _receipts_until(sales, fresh["newest_ms"])
    if (
        abs(older - fresh["receipts"]) > MOST_CHANGE * fresh["receipts"]
        or found < (1 - MOST_CHANGE) * manifest["customers"]
    ):
        return "the earlier receipts have changed"
    if now["newest_ms"] - fresh["newest_ms"] >= MOST_DAYS * DAY_MS:
        return f"the last fresh training is {MOST_DAYS} days of sales ago"
    if len(sales) - older > MOST_GROWTH * fresh["receipts"]:
        return f"the history has grown by {MOST_GROWTH:.0%} since the last fresh training"
    return None


def continue_model(
    sales: SalesHistory, options: Options, live: Live, erased: Collection[int]
) -> Trained:
    """`erased` are the keys of customers who must leave the model."""
    model, manifest = live
    seen = _receipts_until(sales, manifest["newest_ms"])
    ctrec = Fitted(model.ctrec, manifest["ctrec"]) if model.ctrec else manifest["ctrec"]
    parts, backtest = Parts(model, ctrec, seen), None
    blended = model
    end = len(sales) - min((len(sales) - seen) // 2, MOST_HELD_BACK)
    if len(sales) - end >= FEWEST_TO_COMPARE:
        timeline = Timeline(sales)
        # The live model has not seen these receipts, so its rows are those that tills were given.
        learned = timeline.stretch(max(seen, end - MOST_REPLAYED), end)
        examples = ranker_rows(Stretch(*learned, model, HIDES, 1, end, options.seed)).examples
        ranker = fit_ranker(examples, seed=options.seed, earlier=model.ranker)
        blended = replace(model, ranker=ranker)
        parts = _continued(parts, sales.head(end), options, erased)
        held_back, past = timeline.stretch(end, len(sales))
        candidate = stages.with_blend(parts.model, blended)
        backtest = stages.contest(Replay(held_back, candidate, past), ["blend"], model)
        if len(sales) - end <= NEGLIGIBLE * len(sales):
            sales = sales.head(end)
    if parts.receipts < len(sales):
        parts = _continued(parts, sales, options, erased)

    if model.index is None:
        ctransrec, index = with_head_like(parts.model.ctransrec, model.ctransrec), None
        retrieval = manifest["retrieval"]
    else:
        ctransrec, index, retrieval = choose_retrieval(parts.model.ctransrec, sales.sample)
    rows = EarlierRows.of(model, sales, seen, erased)
    start = Start(model.next_category, rows) if model.next_category else None
    continued = replace(
        stages.with_blend(parts.model, blended),
        ctransrec=ctransrec,
        index=index,
        next_category=fit_categories(sales, options, start),
    )
    kept = {name: manifest[name] for name in ("validation", "lineage")}
    facts = stages.facts_of(sales, parts.ctrec) | kept | {"retrieval": retrieval}
    return Trained(continued, facts, backtest)


def _continued(
    earlier: Parts, sales: SalesHistory, options: Options, erased: Collection[int]
) -> Parts:
    rows, ctrec = EarlierRows.of(earlier.model, sales, earlier.receipts, erased), earlier.ctrec
    return stages.parts_with(
        sales,
        fit_ctransrec(sales, options, Start(earlier.model.ctransrec, rows)),
        ctrec if isinstance(ctrec, str) else recounted(ctrec, sales, rows.categories),
    )


def _receipts_until(sales: SalesHistory, time_ms: int) -> int:
    return sum(int(each.time_ms.searchsorted(time_ms, "right")) for each in sales.partitions())
