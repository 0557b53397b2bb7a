"""How long an experiment must run, from the shop's own recent receipts."""

import asyncio
from typing import Any, NamedTuple

import numpy as np
import orjson

from checkout_rec.catalogue import Aliases
from checkout_rec.clock import now_ms
from checkout_rec.errors import UserError
from checkout_rec.ids import text_key
from checkout_rec.receipts import DAY_MS, Receipt
from checkout_rec.service.attribution.payments import Payment
from checkout_rec.service.attribution.reading import read_checkpoint
from checkout_rec.service.attribution.tail import GetAppraiser
from checkout_rec.service.attribution.timeline import totals_since
from checkout_rec.settings import Settings
from checkout_rec.stores.protocol import Positions
from checkout_rec.stores.store import Store
from checkout_rec.stores.table_names import ACTIVITY

KEY = "traffic"
FORMAT = 1
WINDOW_MS = 56 * DAY_MS
FEWEST_RECEIPTS = 100
MOST_LOGGED_RECEIPTS = 100_000
POWER = 0.8
_LEAST_MARGIN_RATE = 0.01  # so that a shop which runs at a loss can plan too
# Until so many sales have had an offer, this share is assumed to add an item of its category.
FEWEST_OFFERS, ASSUMED_ADDITIONS = 2_000, 0.1
WEEKS = range(1, 53)  # whole weeks, since weekdays differ
WEEKS_SHOWN = (1, 2, 4, 8, 13, 26, 52)


class Traffic(NamedTuple):
    """Over d days, the variance of the mean receipt is passing / d + lasting.

    The lasting part is how regulars differ from one another, which no longer test averages out.
    """

    metric: str
    receipts_per_day: float
    mean: float
    passing: float
    lasting: float


class Spread(NamedTuple):
    """What turns a shop's traffic into profit."""

    margin_rate: float  # of revenue
    variance: float  # of a sale's profit from the category offered
    is_measured: bool  # on the shop's own offers


def measure_traffic(
    time_ms: np.ndarray, customer: np.ndarray, items: np.ndarray, revenue: np.ndarray
) -> Traffic | None:
    """Each array has a value for each receipt; an anonymous one's customer is 0."""
    is_recent = time_ms > time_ms.max(initial=0) - WINDOW_MS
    metric, values = ("revenue", revenue) if revenue[is_recent].any() else ("items", items)
    values, customer = values[is_recent].astype(float), customer[is_recent]
    if len(values) < FEWEST_RECEIPTS or values.mean() <= 0:
        return None
    days = int(np.ptp(time_ms[is_recent])) // DAY_MS + 1
    residuals = values - values.mean()
    _, owner = np.unique(customer[customer != 0], return_inverse=True)
    own = residuals[customer != 0]
    between_visits = np.square(np.bincount(owner, own)).sum() - np.square(own).sum()
    return Traffic(
        f"{metric}_per_receipt",
        len(values) / days,
        float(values.mean()),
        float(np.square(residuals).sum()) * days / len(values) ** 2,
        max(float(between_visits), 0) / len(values) ** 2,
    )


async def save_traffic(store: Store, traffic: Traffic | None) -> None:
    await store.put(ACTIVITY, {KEY: traffic and orjson.dumps([FORMAT, *traffic])})


async def _read_traffic(store: Store) -> Traffic | None:
    """As the last import or training left it; before either, from the posted receipts."""
    if value := (await store.entry(ACTIVITY, KEY)).value:
        version, *fields = orjson.loads(value)
        if version > FORMAT:
            raise UserError(f"The shop's traffic has format {version}. Upgrade checkout-rec.")
        return Traffic(*fields)
    rows: list[tuple[int, int, float, float]] = []
    positions: Positions = {}
    aliases = Aliases()
    while len(rows) < MOST_LOGGED_RECEIPTS:
        entries, positions = await store.read("receipts", positions, limit=100)
        if not entries:
            break
        for receipt in map(Receipt.decode, entries):
            customer = text_key(receipt.customer_id) if receipt.customer_id else 0
            paid = Payment.of(receipt, customer, aliases)
            rows.append((paid.time_ms, customer, paid.items, paid.revenue))
    return measure_traffic(*map(np.array, zip(*rows, strict=True))) if rows else None


async def plan_experiment(
    store: Store,
    settings: Settings,
    get_appraiser: GetAppraiser,
    lift_percent: float,
    none_percent: float,
) -> dict[str, Any]:
    if not (0 < lift_percent <= 1000 and 0.1 <= none_percent <= 99.9):
        raise UserError(
            f"A lift of {lift_percent:g}% with {none_percent:g}% in `none` cannot be planned. "
            "Give a lift above 0 and up to 1000, and a share from 0.1 to 99.9."
        )
    traffic = await _read_traffic(store)
    if traffic is None:
        raise UserError(
            f"A plan needs at least {FEWEST_RECEIPTS} recent receipts. "
            "Import a till export, or let the tills post for a few days."
        )
    appraisal = (await get_appraiser()).current()
    recent = totals_since((await read_checkpoint(store, settings)).timeline, now_ms() - WINDOW_MS)
    is_measured = recent["offers"] >= FEWEST_OFFERS and recent["squares"] > 0
    variance = ASSUMED_ADDITIONS * appraisal.margin_square
    spread = Spread(
        max(appraisal.margin_rate, _LEAST_MARGIN_RATE),
        recent["squares"] / recent["receipts"] if is_measured else variance,
        is_measured,
    )
    return await asyncio.to_thread(plan_of, traffic, spread, lift_percent, none_percent)


def plan_of(
    traffic: Traffic, spread: Spread, lift_percent: float, none_percent: float
) -> dict[str, Any]:
    """A lift is added profit as a share of the profit that the shop makes now."""
    from checkout_rec.service.experiments.statistics import FEWEST_UNITS, detectable

    share, profit = none_percent / 100, traffic.mean * spread.margin_rate
    smallest = []
    for days in (7 * weeks for weeks in WEEKS):
        nones, others = (traffic.receipts_per_day * days * part for part in (share, 1 - share))
        if min(nones, others) >= FEWEST_UNITS:
            added = detectable(spread.variance * (1 / nones + 1 / others), nones, others, POWER)
            of_receipts = (traffic.passing / days + traffic.lasting) / (share * (1 - share))
            whole = detectable(of_receipts, nones, others, POWER) / traffic.mean
            smallest.append(
                {"days": days, "added_profit": 1000 * added, "lift_percent": 100 * added / profit}
                | {"whole_receipts_lift_percent": 100 * whole}
            )
    needed = next((row["days"] for row in smallest if row["lift_percent"] <= lift_percent), None)
    goal = (
        f"an added profit of {10 * lift_percent * profit:,.0f} per 1,000 sales, "
        f"which is {lift_percent:g}% of today's"
    )
    summary = (
        f"Run for {needed} days to have an {POWER:.0%} chance of showing {goal}."
        if needed
        else f"A year of this shop's traffic is not enough to show {goal}. Look for a larger lift."
    )
    if not spread.is_measured:
        summary += f" This is rough until {FEWEST_OFFERS:,} sales have had an offer."
    return {
        "days": needed,
        "metric": "added_profit",
        "mean": profit,
        "receipts_per_day": traffic.receipts_per_day,
        "power": POWER,
        "detectable": [row for row in smallest if row["days"] // 7 in WEEKS_SHOWN],
        "summary": summary,
    }
