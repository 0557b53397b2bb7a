"""Compiles every kernel by training on a tiny synthetic shop, on two cores."""

import numpy as np

from checkout_rec.engine.features.schema import FEATURE_NAMES
from checkout_rec.engine.offline import OfflineEngine
from checkout_rec.ids import text_key
from checkout_rec.models.ranker import log_odds_of
from checkout_rec.rules import STRATEGIES
from checkout_rec_trainer.fitting.ctransrec.options import Options
from checkout_rec_trainer.fitting.ranker import untrained_ranker
from checkout_rec_trainer.fitting.stages import fit_parts
from checkout_rec_trainer.helper_process import helper_process
from checkout_rec_trainer.live_snapshot import live_snapshot
from checkout_rec_trainer.sales import Sales
from checkout_rec_trainer.sales_reading import sales_of
from checkout_rec_trainer.simulator.shop import simulate

# Their kernels take as long as all the others, and a few receipts reach them without CTRec.
_SLOWEST = ("blend", "earn")


def compile_all() -> None:
    sales = sales_of(simulate(customers=60, days=120, return_share=0.02).lines.lazy(), text_key)
    with helper_process() as helper:
        slowest = helper.submit(_warm_up, sales.head(20), list(_SLOWEST))
        _warm_up(sales, [name for name in STRATEGIES if name not in _SLOWEST])
        features = np.zeros((1, len(FEATURE_NAMES)), np.float32)
        log_odds_of(untrained_ranker(features), features)
        slowest.result()


def _warm_up(sales: Sales, strategies: list[str]) -> None:
    model = fit_parts(sales, Options(epochs=1, threads=1)).model
    OfflineEngine(model, live_snapshot(sales)).warm_up(strategies)
