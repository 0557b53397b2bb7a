"""Requests, offers, takes and money over time, with or without an experiment."""

from typing import Any

import numpy as np

from checkout_rec.clock import iso_time
from checkout_rec.receipts import DAY_MS
from checkout_rec.service.attribution.records import MEASURES

MINUTE_MS, HOUR_MS = 60_000, 3_600_000
KEPT_BY_MINUTE_MS = 2 * DAY_MS
KEPT_HOURS = 400 * 24
MOST_STEPS = 60
# The last is the sum of the squares of sales' category profits, which says how long a test takes.
COLUMNS = ("start_ms", "requests", "receipts", *MEASURES, "squares")
EMPTY = np.zeros((0, len(COLUMNS)))
_COUNTS = ("requests", "receipts", "offers", "taken")


def extended(
    timeline: np.ndarray,
    asked_ms: np.ndarray,
    sales: np.ndarray,
    category_profits: np.ndarray,
    now_ms: int,
) -> np.ndarray:
    """Adds requests by their times, and a row of RESULTS for each sale."""
    minutes, requests = np.unique(asked_ms // MINUTE_MS, return_counts=True)
    asked, ones = np.zeros((len(minutes), len(COLUMNS))), np.ones(len(sales))
    asked[:, 0], asked[:, 1] = minutes * MINUTE_MS, requests
    measures = (sales[name] for name in MEASURES)
    paid = np.column_stack([sales["start_ms"], 0 * ones, ones, *measures, category_profits**2])
    rows = np.vstack([timeline, asked, paid])
    rows = rows[rows[:, 0] > now_ms - KEPT_HOURS * HOUR_MS]
    step_ms = np.where(rows[:, 0] > now_ms - KEPT_BY_MINUTE_MS, MINUTE_MS, HOUR_MS)
    starts, places = np.unique(rows[:, 0] // step_ms * step_ms, return_inverse=True)
    return np.column_stack([starts, _summed(rows, places, len(starts))])


def _summed(rows: np.ndarray, places: np.ndarray, count: int) -> np.ndarray:
    return np.column_stack([np.bincount(places, column, count) for column in rows.T[1:]])


def start_of(hours: int, now_ms: int) -> int:
    """A period starts on the hour, or beyond two days at midnight UTC, as the breakdowns do."""
    step_ms = HOUR_MS if hours * HOUR_MS <= KEPT_BY_MINUTE_MS else DAY_MS
    return (now_ms - hours * HOUR_MS) // step_ms * step_ms


def totals_since(timeline: np.ndarray, start_ms: int) -> dict[str, float]:
    sums = timeline[timeline[:, 0] >= start_ms, 1:].sum(axis=0)
    return dict(zip(COLUMNS[1:], sums.tolist(), strict=True))


def describe_timeline(timeline: np.ndarray, hours: int, now_ms: int) -> dict[str, Any]:
    minutes = next((m for m in (1, 5, 15, 60, 360) if hours * 60 / m <= MOST_STEPS), 1440)
    step_ms, start_ms = minutes * MINUTE_MS, start_of(hours, now_ms)
    first = start_ms // step_ms
    count = now_ms // step_ms - first + 1
    rows = timeline[timeline[:, 0] >= start_ms]
    sums = _summed(rows, np.minimum(rows[:, 0] // step_ms - first, count - 1).astype(int), count)
    return {
        "since": iso_time(start_ms),
        "step_minutes": minutes,
        "totals": figures_of(totals_since(timeline, start_ms)),
        "series": [
            {"time": iso_time(step * step_ms)}
            | figures_of(dict(zip(COLUMNS[1:], row, strict=True)))
            for step, row in enumerate(sums.tolist(), first)
        ],
    }


def figures_of(sums: dict[str, float]) -> dict[str, Any]:
    figures = {
        name: round(value) if name in _COUNTS else round(value, 2) + 0.0
        for name, value in sums.items()
        if name != "squares"
    }
    return figures | {"take_rate": sums["taken"] / sums["offers"] if sums["offers"] else None}
