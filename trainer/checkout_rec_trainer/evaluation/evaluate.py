"""A time-split backtest of every strategy on a shop's own receipts, beside simple baselines."""

from typing import Any

from checkout_rec.clock import iso_time
from checkout_rec_trainer.backtesting.backtest import run_backtest, strategy_of
from checkout_rec_trainer.backtesting.baselines import Baselines
from checkout_rec_trainer.backtesting.replay import Replay
from checkout_rec_trainer.fitting.ctransrec.categories import score_categories
from checkout_rec_trainer.fitting.ctransrec.options import Options
from checkout_rec_trainer.fitting.stages import fit_model, strategies_of
from checkout_rec_trainer.sales import Sales

FEWEST_RECEIPTS = 30
MOST_TESTED = 100_000
MOST_ASKED = 15_000


def evaluate(sales: Sales, options: Options, test_share: float) -> dict[str, Any]:
    """Trains anew on the earlier receipts, since the live model has seen the later ones."""
    tested = min(max(int(test_share * len(sales)), 1), MOST_TESTED)
    start = len(sales) - tested
    trained = fit_model(sales.head(start), options)
    model = trained.model
    replay = Replay(sales, model, start, seed=options.seed)
    contenders = {name: strategy_of(replay.engine, name) for name in strategies_of(model)}
    contenders["only_new"] = strategy_of(replay.engine, "blend", only_new=True)
    contenders |= Baselines(replay).contenders()
    backtest = run_backtest(replay, contenders, every=-(-tested // MOST_ASKED))
    return {
        "trained_on": start,
        "tested_on": tested,
        "tested_from": iso_time(int(sales.time_ms[start])),
        "questions": len(backtest),
        "margins": replay.engine.appraiser.refresh().bases,
        "strategies": {name: backtest.summary(name) for name in contenders},
        "next_category": model.next_category
        and score_categories(model.next_category, sales, start),
        "model": trained.facts,
    }
