"""The profit that each strategy adds with simulated shoppers, whose responses are invented."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from benchmarks.tables import table
from benchmarks.trained import scratch
from checkout_rec.rules import Rules
from checkout_rec.settings import Settings
from checkout_rec_trainer.archive.imports import add_import
from checkout_rec_trainer.archive.shop import open_shop
from checkout_rec_trainer.fitting.ctransrec.options import Options
from checkout_rec_trainer.fitting.pipeline import train
from checkout_rec_trainer.simulator.shop import simulate
from checkout_rec_trainer.simulator.shoppers import Shoppers
from checkout_rec_trainer.simulator.trading import SimulatedTill, receipts_in, trade

STRATEGIES, TRADING_DAYS = ("earn", "blend", "popular"), 40


def run(plan):
    seeds, customers = ([0], 60) if plan.is_quick else (range(3), 1_000)
    halves = {name: [_added(name, seed, customers) for seed in seeds] for name in STRATEGIES}
    table(
        f"Simulated: profit added per 1,000 sales in a synthetic shop, over {TRADING_DAYS} days. "
        "The mean of the seeds, with their range.",
        ["", "first half", "second half"],
        [
            [
                f"`{name}`",
                *(
                    f"{np.mean(x):.0f} ({min(x):.0f} to {max(x):.0f})"
                    for x in zip(*added, strict=True)
                ),
            ]
            for name, added in halves.items()
        ],
    )


def _added(strategy, seed, customers):
    end = datetime.now(UTC)
    synthetic = simulate(seed, customers=customers, days=100, end=end)
    is_past = pl.col("time") < end - timedelta(days=TRADING_DAYS)
    with scratch() as folder, open_shop(Settings(home=folder / "home")) as shop:
        add_import(shop, synthetic.lines.lazy().filter(is_past))
        train(shop, Options(seed=seed), keep=1)
        till = SimulatedTill.at(shop, Shoppers(synthetic, seed))
        till.engine.assortment.set_rules(Rules(default_strategy=strategy))
        planned = list(receipts_in(synthetic.lines.filter(~is_past)))
        sales = shop.run(trade(shop.store, shop.settings, till, planned))
    return [1000 * half.mean() for half in np.array_split([s.added_profit for s in sales], 2)]
