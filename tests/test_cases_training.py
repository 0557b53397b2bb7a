"""Data on which other recommenders have failed to train, on both stores."""

import math
from datetime import UTC, datetime, timedelta

import orjson
import pytest

from checkout_rec.engine.request import Request
from checkout_rec.errors import UserError
from checkout_rec.rules import STRATEGIES
from checkout_rec.service.timing import ms_of
from checkout_rec_trainer.archive.shop import open_shop
from checkout_rec_trainer.offline import engine_of
from tests.support.server import Installation

START = datetime(2024, 3, 1, tzinfo=UTC)
HEADER = "receipt_id,time,customer_id,item_id,quantity,category\n"


@pytest.fixture
def installation(settings):
    return Installation(settings.home, settings.redis_url)


def import_baskets(installation, baskets, *, customers, category="food", quantity=1):
    path = installation.settings.home.with_name("export.csv")
    rows = (
        f"{quantity}-{sale},{(START + timedelta(hours=9 * sale)).isoformat()},"
        f"{customers[sale % len(customers)]},{item},{quantity},{category}\n"
        for sale, basket in enumerate(baskets)
        for item in basket
    )
    path.write_text(HEADER + "".join(rows))
    installation.invoke("import", path)


PAIRS = ["AB", "BC", "CD", "AD", "AB"] * 12


@pytest.mark.parametrize(
    ("baskets", "options"),
    [
        (list("ABCDA" * 10), {"customers": "uvwxyz"}),
        (PAIRS, {"customers": [""]}),
        (PAIRS, {"customers": "uvwxyz", "category": ""}),
        (PAIRS[:12], {"customers": "xyz"}),
    ],
    ids=["one line each", "no customers", "no categories", "3 customers and 4 items"],
)
def test_degenerate_data_trains_and_gives_finite_offers(installation, baskets, options):
    import_baskets(installation, baskets, **options)
    installation.invoke("train")

    with open_shop(installation.settings) as shop:
        engine, customer = engine_of(shop), shop.customer_key("x")
        record = shop.run(shop.store.record(customer))
    assert engine.model_version == installation.models.current().version is not None
    for strategy in STRATEGIES:
        ask = Request(customer, "", ["A"], 10, ms_of(START + timedelta(days=30)), strategy=strategy)
        offers = engine.recommend(ask, record).offers
        assert sorted(offer.item_id for offer in offers) == ["B", "C", "D"]
        assert all(math.isfinite(offer.score) for offer in offers)


def test_empty_data_leaves_the_live_model_alone(installation):
    with pytest.raises(UserError, match="import"):
        installation.invoke("train")
    import_baskets(installation, PAIRS, customers="xyz")
    import_baskets(installation, ["A"], customers=["only a refund"], quantity=-1)
    installation.invoke("train")
    live = installation.models.current()

    with pytest.raises(UserError, match=r"export\.csv"):
        import_baskets(installation, [], customers="x")

    assert live.version is not None
    assert installation.models.current() == live


def test_a_backtest_finishes_when_every_basket_is_the_whole_catalogue(installation):
    import_baskets(installation, ["ABC"] * 200, customers="uvwxyz")

    assert orjson.loads(installation.invoke("evaluate", "--json"))
