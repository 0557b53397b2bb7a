"""A synthetic shop whose patterns are known, so that a model can be checked against them."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from checkout_rec.catalogue import CatalogueItem
from checkout_rec.receipts import DAY_MS
from checkout_rec_trainer.lines import SCHEMA
from checkout_rec_trainer.simulator.habits import (
    Purchases,
    Visits,
    draw_items,
    draw_visits,
    repurchases,
)
from checkout_rec_trainer.simulator.products import Range, product_range

COMPLEMENT_SHARE = 0.55
PROMOTION_DAYS = 7
PROMOTION_SHARE = 0.15
PROMOTION_PRICE = 0.75
HOME_STORE_SHARE = 0.9
LANES = 3

# Arguments for `simulate`.
SHOPS: dict[str, dict[str, Any]] = {
    "demo": {},
    "no-categories": {"has_categories": False},
    "anonymous": {"anonymous_share": 0.9},
    "wholesale": {"customers": 120, "items": 5_000, "visit_gap_days": 14, "impulse_items": 250},
    "years": {"customers": 150, "days": 1_500},
    "no-habits": {"habit_share": 0, "impulse_items": 3.5},
    "chain": {
        "customers": 613_000,  # a few never buy anything
        "items": 500_000,
        "stores": 200,
        "days": 90,
        "anonymous_share": 0,
        "visit_gap_days": 45,
        "habit_share": 0.05,
        "impulse_items": 2.02,
    },
}


class Promotion(NamedTuple):
    item_id: str
    starts: datetime
    ends: datetime


@dataclass(frozen=True, eq=False)
class SyntheticShop:
    lines: pl.DataFrame  # in lines.SCHEMA, in time order
    products: pl.DataFrame  # item_id, name, price, cost, popularity, picture, category
    cycles: dict[str, float]  # days, by category
    complements: list[tuple[str, str]]  # whoever buys the first often adds the second
    promotions: list[Promotion]  # in time order; the last runs until the end

    @cached_property
    def catalogue(self) -> list[CatalogueItem]:
        listed = self.products.select("item_id", "name", "category", "price", "cost")
        return [CatalogueItem(**item) for item in listed.iter_rows(named=True)]

    def write_csv(self, path: Path) -> None:
        """Writes the plain layout."""
        self.lines.drop("lane_id").write_csv(path, datetime_format="%Y-%m-%dT%H:%M:%S%:z")


def simulate(
    seed: int = 0,
    *,
    customers: int = 320,
    days: int = 180,
    items: int | None = None,
    stores: int = 3,
    anonymous_share: float = 0.2,
    end: datetime | None = None,
    visit_gap_days: float = 4.5,
    habit_share: float = 0.55,
    impulse_items: float = 1.2,
    return_share: float = 0.003,
    has_categories: bool = True,
) -> SyntheticShop:
    """The same seed gives the same sales, moved in time so that they stop at `end` (now).

    `anonymous_share` of the `customers` carry no card. Each buys `habit_share` of the categories
    that have a cycle, and on average `impulse_items` other things a visit.
    """
    rng = np.random.default_rng(seed)
    start = (end or datetime.now(UTC)).replace(microsecond=0) - timedelta(days=days)
    stock = product_range(items)
    visits = draw_visits(rng, customers, days, visit_gap_days)
    bought = repurchases(rng, visits, stock, habit_share)
    weights = _impulse_weights(stock)
    bought.append(_impulses(rng, visits, weights, impulse_items))

    # Weeks are counted back from the end, so that a promotion is under way then.
    week = ((days - visits.day) // PROMOTION_DAYS).astype(int)
    promoted = rng.choice(_promotable(stock), -(-days // PROMOTION_DAYS) + 1)
    tempted = np.flatnonzero(rng.random(len(week)) < PROMOTION_SHARE)
    bought.append(Purchases(tempted, promoted[week[tempted]]))

    visit, item = _with_complements(rng, bought, stock)
    discount = np.where(item == promoted[week[visit]], PROMOTION_PRICE, 1.0)
    sold = pl.DataFrame(
        {
            "visit": visit,
            "day": visits.day[visit],
            "item": item,
            "quantity": rng.geometric(0.85, len(item)).astype(float),
            "price": (stock.products["price"].to_numpy()[item] * discount).round(2),
            "cost": stock.products["cost"].to_numpy()[item],
        }
    )
    returned = (
        sold.filter(rng.random(len(sold)) < return_share)
        .with_columns(pl.col("day") + 1, -pl.col("quantity"))
        .filter(pl.col("day") < days)
    )
    products = stock.products
    if not has_categories:
        products = products.with_columns(category=pl.lit(None, pl.String))
    tills = _tills(rng, visits, stores, cards=round(customers * (1 - anonymous_share)))
    ids = products["item_id"]
    leaders = np.flatnonzero(stock.partner >= 0)
    return SyntheticShop(
        lines=_lines(pl.concat([sold, returned]), tills, products, start),
        products=products,
        cycles=stock.cycles if habit_share else {},
        complements=list(zip(ids[leaders], ids[stock.partner[leaders]], strict=True)),
        promotions=[
            Promotion(
                ids[int(promoted[back])],
                start + timedelta(days=max(last_day - PROMOTION_DAYS, 0)),
                start + timedelta(days=last_day),
            )
            for back, last_day in enumerate(range(days, 0, -PROMOTION_DAYS))
        ][::-1],
    )


def _impulse_weights(stock: Range) -> np.ndarray:
    """Goods with a cycle are seldom bought out of turn."""
    has_cycle = stock.products["category"].is_in(list(stock.cycles)).to_numpy()
    return stock.products["popularity"].to_numpy() * np.where(has_cycle, 0.03, 1.0)


def _impulses(
    rng: np.random.Generator, visits: Visits, weights: np.ndarray, mean: float
) -> Purchases:
    visit = np.repeat(np.arange(len(visits.day)), rng.poisson(mean, len(visits.day)))
    item = draw_items(rng, weights, len(visit))
    if len(item) >= 2 * len(weights):  # a shop stocks only what sells at least once
        item[rng.choice(len(item), len(weights), replace=False)] = np.arange(len(weights))
    return Purchases(visit, item)


def _promotable(stock: Range) -> np.ndarray:
    """Treats that take no part in another pattern; anything, in a range too small for that."""
    is_treat = stock.products["category"].is_in(["Sweets", "Soft drinks", "Frozen", "Bakery"])
    rows = np.flatnonzero(is_treat.to_numpy() & (stock.partner < 0))
    rows = np.setdiff1d(rows, stock.partner)[:100]
    return rows if len(rows) else np.arange(len(stock.partner))


def _with_complements(rng: np.random.Generator, bought: list[Purchases], stock: Range) -> Purchases:
    """Each item once a visit."""
    visit, item = (np.concatenate(column) for column in zip(*bought, strict=True))
    adds = (stock.partner[item] >= 0) & (rng.random(len(item)) < COMPLEMENT_SHARE)
    items = len(stock.partner)
    pairs = np.append(visit * items + item, visit[adds] * items + stock.partner[item[adds]])
    distinct = pl.Series(pairs).unique().sort().to_numpy()
    return Purchases(*np.divmod(rng.permutation(distinct), items))


def _tills(rng: np.random.Generator, visits: Visits, stores: int, cards: int) -> pl.DataFrame:
    count = len(visits.day)
    is_home = rng.random(count) < HOME_STORE_SHARE
    store = np.where(is_home, visits.shopper % stores, rng.integers(stores, size=count))
    numbers = {"store": store, "lane": rng.integers(LANES, size=count), "card": visits.shopper}
    return (pl.DataFrame(numbers) + 1).select(
        store_id=pl.format("store-{}", "store"),
        lane_id=pl.col("lane").cast(pl.String),
        customer_id=pl.when(pl.col("card") <= cards).then(pl.format("card-{}", "card")),
    )


def _lines(
    sold: pl.DataFrame, tills: pl.DataFrame, products: pl.DataFrame, start: datetime
) -> pl.DataFrame:
    sold = sold.sort("day", "visit", maintain_order=True)
    time_ms = (pl.col("day") * DAY_MS).cast(pl.Int64) // 1000 * 1000 + int(start.timestamp()) * 1000
    return (
        sold.hstack(tills[sold["visit"]])
        .hstack(products.select("item_id", "name", "category")[sold["item"]])
        .with_columns(
            receipt_id=pl.format("synthetic-{}", pl.col("day").rle_id() + 1),
            time=time_ms.cast(SCHEMA["time"]),
        )
        .select(SCHEMA.names())
    )
