"""Simulated shoppers, at a till that asks after every scan, against what was planted in them."""

from collections import Counter

import numpy as np
import pytest

from checkout_rec.catalogue import Aliases, Listing
from checkout_rec.engine.earnings import learning, trials
from checkout_rec.engine.earnings import response as r
from checkout_rec.engine.earnings.learning import Tallies
from checkout_rec.ids import text_key
from checkout_rec.models.key_table import row_of
from checkout_rec.receipts import Line
from checkout_rec.service.attribution.judging import PaidSales
from checkout_rec.service.attribution.matching import match
from checkout_rec.service.attribution.offer_log import ROWS
from checkout_rec.service.attribution.payments import Payment
from checkout_rec.service.experiments.definitions import Experiment
from checkout_rec.service.experiments.report import report_of
from checkout_rec_trainer.simulator.shoppers import Shoppers
from checkout_rec_trainer.simulator.trading import SimulatedTill


def rows_of(traded):
    return np.frombuffer(b"".join(row for sale in traded for row in sale.rows), ROWS)


def paid(traded, engine):
    payments = [Payment.of(sale.receipt, 0, Aliases()) for sale in traded]
    return PaidSales(match(rows_of(traded), payments), engine.appraiser)


def trade(till, planned, *, learns=True, each=250):
    """The live counts stay as they are, so that only what is learned changes the offers."""
    traded, tallies = [], Tallies()
    for start in range(0, len(planned), each):
        traded += map(till.serve, planned[start : start + each])
        if learns:
            tallies = tallies.joined(paid(traded[start:], till.engine).tallies())
            till.engine.appraiser.use(learning.fit(tallies))
    return traded


def factor(estimates, key):
    return estimates.learned["factor"][row_of(estimates.table, key)]


def test_it_learns_to_add_more_profit_than_its_first_day_and_than_the_blend(new_engine, future):
    def added(*, learns=True, **rules):
        till = SimulatedTill(new_engine(**rules), Shoppers(future.shop, keenness=3))
        return sum(sale.added_profit for sale in trade(till, future.planned, learns=learns)[1500:])

    learned, unlearned = added(), added(learns=False)

    assert learned > 1.3 * unlearned
    assert unlearned > added(learns=False, default_strategy="blend")


def test_shoppers_who_ignore_the_screen_are_credited_with_next_to_nothing(new_engine, future):
    engine = new_engine(default_strategy="blend")
    sales = paid(
        trade(SimulatedTill(engine, Shoppers(future.shop, keenness=0)), future.planned[:2500]),
        engine,
    )
    _, by_sale = sales.results(engine.appraiser.estimates.rates)

    assert by_sale["taken"].mean() > 0.2
    assert abs(by_sale["added_profit"].sum()) < 0.2 * by_sale["profit"].sum()
    assert len(sales.prompted(engine.appraiser.estimates)) < 0.15 * by_sale["taken"].sum()


def test_an_item_that_is_mostly_shown_for_a_moment_is_not_judged_the_worse(new_engine, future):
    """Tulips are pinned while the shopper is still scanning, and candles while they pay."""
    shoppers = Shoppers(future.shop)
    shoppers.interest |= {"tulips": 0.3, "candles": 0.3}
    early, late = (new_engine(pins=[{"item_id": item}]) for item in ("tulips", "candles"))

    class Switching:
        size = 0

        def recommend(self, request, record):
            return (early if len(request.cart) < self.size else late).recommend(request, record)

    till, traded = SimulatedTill(Switching(), shoppers), []
    for planned in future.planned[:2500]:
        till.engine.size = len(planned.lines)
        traded.append(till.serve(planned))
    cells = Tallies().joined(paid(traded, early).tallies()).items
    rates = {
        item: (own["bought"] - own["anyway"]).sum() / own["offers"].sum()
        for item in ("tulips", "candles")
        for own in [cells[cells["key"] == text_key(item)]]
    }
    shown = Counter(rows_of(traded)["item"].tolist())
    attention = {item: cells["offers"][cells["key"] == text_key(item)].sum() for item in rates}

    assert cells["offers"].sum() == pytest.approx(len(traded), rel=0.01)
    assert 1 < rates["tulips"] / rates["candles"] < 2  # a long look is worth less by the second
    assert (
        shown[text_key("tulips")] / shown[text_key("candles")]
        > 2 * attention["tulips"] / attention["candles"]
    )


@pytest.mark.parametrize(("interest", "stays"), [(0.0, False), (0.6, True)])
def test_a_new_product_gets_a_bounded_trial_and_stays_if_it_earns(
    new_engine, future, monkeypatch, interest, stays
):
    monkeypatch.setattr(trials, "SHARE", 0.25)
    monkeypatch.setattr(trials, "OFFERS", 10)
    engine, shoppers = new_engine(), Shoppers(future.shop)
    category = future.shop.products.filter(item_id="tomato-sauce")["category"].item()
    engine.assortment.take_listings([Listing("ragu", "Ragù", category, price=3, cost=1)])
    shoppers.stock(Line("ragu", 1, 3, category, "Ragù", 1), interest)
    traded = trade(SimulatedTill(engine, shoppers), future.planned)
    first, last = (rows_of(some) for some in (traded[:250], traded[-1000:]))
    tried = first[first["item"] == text_key("ragu")]

    def share_with_pasta(sales):
        return np.mean(
            [any(line.item_id in ("spaghetti", "penne") for line in s.receipt.lines) for s in sales]
        )

    with_trial = [sale for sale in traded[:250] if text_key("ragu") in rows_of([sale])["item"]]
    assert 0 < len(with_trial) < 0.25 * 250
    assert share_with_pasta(with_trial) > 1.5 * share_with_pasta(traded)
    assert {*tried["chance"].tolist()} == {0.25}
    assert {*first["chance"].tolist()} == {0.25, 0.75, 1}
    assert {*last["chance"].tolist()} == {1}
    assert (text_key("ragu") in last["item"]) == stays


def tallies_of(*cells, time_ms=0):
    """Each cell is a store, an item, a category, and the purchases after 1,000 offers."""
    items = np.zeros(len(cells), learning.TALLY)
    store, items["key"], items["group"], items["bought"] = zip(
        *((*map(text_key, cell[:3]), cell[3]) for cell in cells), strict=True
    )
    items["offers"] = items["impulse"] = 1000
    stores = items.copy()
    stores["key"] = store
    return Tallies().joined(Tallies(items, stores, time_ms=time_ms))


def test_evidence_is_shared_within_a_category_and_told_apart_by_store():
    estimates = learning.fit(
        tallies_of(
            ("town", "mints", "sweets", 90),
            ("harbour", "mints", "sweets", 20),
            ("town", "bar", "soap", 5),
            ("harbour", "bar", "soap", 30),
        )
    )

    def response(*names):
        store, group = map(text_key, names)
        keys = r.group_key(group), r.store_group_key(store, 0), r.store_group_key(store, group)
        return np.prod([factor(estimates, key) for key in keys])

    assert response("town", "sweets") > 4 * response("town", "soap")
    assert response("harbour", "soap") > 3 * response("town", "soap")


def test_old_evidence_fades():
    later_ms = 4 * learning.HALF_LIFE_MS
    old = tallies_of(("s", "mints", "sweets", 100), ("s", "bar", "soap", 10))
    new = tallies_of(("s", "mints", "sweets", 10), ("s", "bar", "soap", 50), time_ms=later_ms)
    first, second = (r.group_key(text_key(group)) for group in ("sweets", "soap"))
    unfaded, faded = (
        learning.fit(old.joined(new._replace(time_ms=0))),
        learning.fit(old.joined(new)),
    )

    assert factor(unfaded, first) > factor(unfaded, second)
    assert factor(faded, first) < factor(faded, second)


@pytest.mark.parametrize(
    ("seed", "keenness", "strategy"),
    [(0, 0, "blend"), (1, 0, "earn"), (2, 1, "earn"), (3, 4, "earn")],
)
def test_read_daily_the_interval_covers_the_true_added_profit(
    new_engine, future, seed, keenness, strategy
):
    """Each sale is played with and without offers. A shop is then a draw of sales and arms."""
    engine, planned = new_engine(), future.planned[:3000]
    till = SimulatedTill(engine, Shoppers(future.shop, seed, keenness=keenness))
    shown, held_back = (
        [till.serve(sale, Experiment(1, "test", percents, 0)) for sale in planned]
        for percents in ({strategy: 100, "none": 1e-30}, {strategy: 1e-30, "none": 100})
    )
    truth = 1000 * np.mean([sale.added_profit for sale in shown])
    outcomes = np.stack([paid(traded, engine).outcomes()[1] for traded in (shown, held_back)])
    experiment, rng = (
        Experiment(1, "test", {strategy: 50, "none": 50}, 0),
        np.random.default_rng(seed),
    )
    misses, gains = [], []
    for _ in range(50):
        shop = outcomes[rng.integers(2, size=4_000), rng.integers(len(planned), size=4_000)]
        shop["unit"] = np.arange(len(shop))
        days = [
            report_of(experiment, shop[:end])["arms"][strategy] for end in range(500, 4_001, 500)
        ]
        misses.append(
            any(not d["added_profit"]["low"] <= truth <= d["added_profit"]["high"] for d in days)
        )
        gains.append(any(day["verdict"] == "sells more" for day in days))

    assert np.mean(misses) <= 0.05
    assert np.mean(gains) <= 0.05 if keenness == 0 else np.mean(gains) > 0.9 * (keenness > 1) - 0.01
