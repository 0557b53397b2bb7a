from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import polars as pl
import pytest

from checkout_rec.engine.engine import Engine
from checkout_rec.receipts import Receipt
from checkout_rec.rules import Rules
from checkout_rec_trainer.live_snapshot import live_snapshot
from checkout_rec_trainer.simulator.shop import SyntheticShop, simulate
from checkout_rec_trainer.simulator.trading import receipts_in


class Future(NamedTuple):
    """Strangers who come to the trained shop in the days after its last receipt."""

    shop: SyntheticShop
    planned: list[Receipt]


@pytest.fixture(scope="session")
def future():
    end = datetime.now(UTC).replace(hour=0, minute=0, second=0) + timedelta(days=10)
    shop = simulate(1, customers=1_800, days=10, end=end, anonymous_share=1, return_share=0)
    lines = shop.lines.with_columns(receipt_id=pl.format("later-{}", "receipt_id"))
    return Future(shop, list(receipts_in(lines)))


@pytest.fixture
def new_engine(trained):
    def made(**rules):
        model, sales = trained
        engine = Engine(model, live_snapshot(sales))
        engine.assortment.set_rules(Rules(**rules))
        return engine

    return made
