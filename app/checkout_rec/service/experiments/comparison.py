"""Compares an experiment's arms. It loads SciPy, so import it off the event loop."""

from typing import Any

import numpy as np

from checkout_rec.service.experiments import statistics
from checkout_rec.service.experiments.statistics import Mean

WHOLE_RECEIPTS = {
    "profit_per_receipt": "profit",
    "revenue_per_receipt": "revenue",
    "items_per_receipt": "items",
}


class Comparison:
    """Each method takes bool arrays that say which of the outcomes it is about."""

    def __init__(self, outcomes: np.ndarray, alpha: float) -> None:
        self._outcomes, self._alpha = outcomes, alpha
        _, firsts, self._unit = np.unique(outcomes["unit"], return_index=True, return_inverse=True)
        # As of a customer's first sale in the experiment, so that no offer has touched it.
        earlier = outcomes["usual_spending"][firsts][self._unit]
        self._adjusted = {}
        for field in WHOLE_RECEIPTS.values():
            values = self._adjusted[field] = outcomes[field].astype(float)
            is_known = ~np.isnan(values)
            values[is_known] = statistics.adjusted(values[is_known], earlier[is_known])

    def figures(self, arm: np.ndarray, *, shows: bool) -> dict[str, Any]:
        outcomes = self._outcomes
        offered, bought = (int(outcomes[field][arm].sum()) for field in ("offered", "bought"))
        rate = bought / offered if offered else None
        means = {name: self._mean(outcomes[field], arm) for name, field in WHOLE_RECEIPTS.items()}
        return {
            "units": int(np.count_nonzero(np.bincount(self._unit, arm))),
            "receipts": int(arm.sum()),
            "offers": offered * shows,
            "taken": bought * shows,
            "success_rate": rate if shows else None,
            "bought_anyway_rate": None if shows else rate,
            **{name: mean.value if mean else None for name, mean in means.items()},
        }

    def lifts(self, arm: np.ndarray, baseline: np.ndarray, alike: np.ndarray) -> dict[str, Any]:
        """`alike` are the baseline's sales whose items were chosen as the arm's are."""
        bought, is_offered = self._outcomes["bought"], self._outcomes["offered"]
        pairs = {
            name: [self._mean(self._adjusted[field], each) for each in (arm, baseline)]
            for name, field in WHOLE_RECEIPTS.items()
        } | {"success_rate": [self._mean(bought, each & is_offered) for each in (arm, alike)]}
        return {name: self._lift(*pair) for name, pair in pairs.items()}

    def added_profit(self, arm: np.ndarray, held_back: np.ndarray) -> dict[str, Any] | None:
        """Per 1,000 sales, from the categories of the items that were shown or held back."""
        profits = self._outcomes["category_profit"].astype(float)
        means = [mean for each in (arm, held_back) if (mean := self._mean(profits, each))]
        if len(means) < 2:
            return None
        # An average item's profit counts among the purchases, in case there has been none.
        an_item = np.nansum(self._outcomes["profit"]) / max(self._outcomes["items"].sum(), 1)
        purchases = np.append(profits[np.abs(profits) > 0], an_item)
        shown, unshown = (statistics.with_unseen_purchases(m, np.mean(purchases**2)) for m in means)
        difference = statistics.compare(shown, unshown, self._alpha)[0]._asdict()
        return {name: value and 1000 * value for name, value in difference.items()}

    def _mean(self, values: np.ndarray, among: np.ndarray) -> Mean | None:
        among = among & ~np.isnan(values)
        unit = self._unit[among]
        return statistics.mean_of(np.bincount(unit, values[among]), np.bincount(unit))

    def _lift(self, arm: Mean | None, baseline: Mean | None) -> dict[str, Any] | None:
        if arm is None or baseline is None:
            return None
        difference, relative = statistics.compare(arm, baseline, self._alpha)
        return {"difference": difference._asdict(), "relative": relative and relative._asdict()}
