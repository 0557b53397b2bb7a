"""What showing an item is expected to earn, and what has been learned about it."""

from dataclasses import replace
from typing import Any

import numpy as np

from checkout_rec.engine.earnings import response as r
from checkout_rec.engine.earnings.margins import BASES
from checkout_rec.engine.ranking import earn
from checkout_rec.engine.state import EngineState, RequestContext
from checkout_rec.models.key_table import row_of


def earnings_of(
    state: EngineState, context: RequestContext, rows: list[int]
) -> list[dict[str, Any]]:
    """Before there is a model, chances are None."""
    estimates, items = state.appraiser.current().terms.estimates, state.items
    chances = _chances(state, context, rows)
    described = []
    for row, each in zip(rows, state.appraiser.appraised(items.keys[rows]), strict=True):
        group, store = each["group"], context.eligibility.store
        keys = {
            "item": items.keys[row],
            "category": r.group_key(group),
            "store": r.store_group_key(store, 0),
            "category_in_store": r.store_group_key(store, group),
        }
        learned = {
            name: {
                field: _rounded(estimates.learned[field][row_of(estimates.table, key)])
                for field in ("factor", "offers", "bought")
            }
            for name, key in keys.items()
        }
        band = r.IMPULSE + each["band"]
        learned["price"] = {"factor": _rounded(estimates.rates[band] / r.PRIOR_RATES[band])}
        described.append(
            {"margin": _rounded(each["margin"]), "margin_basis": list(BASES)[each["basis"]]}
            | {"price_band": r.PRICE_BANDS[each["band"]], "on_trial": row == context.tried}
            | chances.get(row, dict.fromkeys([*_CHANCES, "substitute"]))
            | {"learned": learned}
        )
    return described


_CHANCES = {
    "added_chance": earn.ADDED,
    "chance_anyway": earn.ANYWAY,
    "displaced_profit": earn.DISPLACED,
    "added_profit": earn.GAIN,
}


def _chances(
    state: EngineState, context: RequestContext, rows: list[int]
) -> dict[int, dict[str, Any]]:
    if not state.model:
        return {}
    if context.valued:
        found, values = context.valued
    else:  # another strategy has chosen them
        context = replace(context, forced=np.array(rows, np.int32))
        found, _, values, _ = earn.valued(state, state.model, context, context.policy.shortlist)
    return {
        row: {name: _rounded(own[at]) for name, at in _CHANCES.items()}
        | {"substitute": bool(own[earn.SUBSTITUTE])}
        for row, own in zip(found.tolist(), values.T, strict=True)
    }


def _rounded(value: Any) -> float:
    """Without the noise of a float32."""
    return float(f"{value:.5g}")
