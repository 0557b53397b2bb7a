"""Reports on simulated shops, read every day, against what was planted."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from scipy import stats

from checkout_rec.receipts import DAY_MS
from checkout_rec.service.attribution.records import OUTCOMES
from checkout_rec.service.experiments import statistics
from checkout_rec.service.experiments.definitions import Experiment
from checkout_rec.service.experiments.planning import Spread, measure_traffic, plan_of
from checkout_rec.service.experiments.report import report_of
from checkout_rec_trainer.lines import RECEIPT
from checkout_rec_trainer.simulator.shop import simulate
from checkout_rec_trainer.traffic import traffic_of

RUNS = 200
DAYS = 28
HALVES = {"blend": 50, "none": 50}


def receipts_of(lines):
    receipts = (
        lines.group_by(RECEIPT)
        .agg(
            pl.col("customer_id").first(),
            items=pl.col("quantity").clip(0).sum(),
            revenue=(pl.col("quantity") * pl.col("price")).sum(),
        )
        .sort(RECEIPT)
    )
    return receipts.with_columns(
        time_ms=pl.col("time").dt.epoch("ms"),
        customer=pl.col("customer_id").rank("dense").fill_null(0),
    )


@pytest.fixture(scope="module")
def lines():
    """Some households spend several times what others do, so a customer's receipts are alike."""
    end = datetime(2024, 3, 1, tzinfo=UTC)
    shop = simulate(customers=1_500, days=DAYS, visit_gap_days=2.5, end=end)
    card = shop.lines["customer_id"].str.slice(5).cast(int).fill_null(0).to_numpy()
    wealth = np.random.default_rng(0).lognormal(0, 0.8, card.max() + 1)
    return shop.lines.with_columns(pl.col("price") * wealth[card])


@pytest.fixture(scope="module")
def receipts(lines):
    return receipts_of(lines)


def daily_reports(receipts, seed, percents, lift=0.0, *, by_customer=True):
    """Deals the shop's customers into arms, and makes the first arm spend more by `lift`."""
    customer, time_ms = receipts["customer"].to_numpy(), receipts["time_ms"].to_numpy()
    owner = np.where(customer > 0, customer, customer.max() + 1 + np.arange(len(customer)))
    rng = np.random.default_rng(seed)
    arm_of = rng.choice(len(percents), owner.max() + 1, p=np.divide(list(percents.values()), 100))
    outcomes = np.zeros(len(receipts), OUTCOMES)
    outcomes["unit"] = owner if by_customer else np.arange(len(owner))
    outcomes["arm"] = arm_of[owner]
    outcomes["items"] = receipts["items"]
    outcomes["revenue"] = receipts["revenue"].to_numpy() * (1 + lift * (outcomes["arm"] == 0))
    outcomes["profit"] = outcomes["revenue"]
    experiment = Experiment(1, "test", percents, 0)
    day = (time_ms - time_ms[0]) // DAY_MS
    for end in np.searchsorted(day, np.arange(day[-1] + 1), side="right"):
        yield report_of(experiment, outcomes[:end])


def ever_misses(reports, lift):
    for report in reports:
        found = report["arms"]["blend"]["lift"]["revenue_per_receipt"]
        interval = found and found["relative"]
        if (
            interval
            and interval["low"] is not None
            and not interval["low"] <= lift <= interval["high"]
        ):
            return True
        assert report["split"]["ok"]
    return False


@pytest.mark.parametrize(("percents", "lift"), [(HALVES, 0), ({"blend": 80, "none": 20}, 0.05)])
def test_looking_daily_the_interval_misses_the_truth_in_at_most_5_percent(receipts, percents, lift):
    runs = (daily_reports(receipts, seed, percents, lift) for seed in range(RUNS))

    assert np.mean([ever_misses(reports, lift) for reports in runs]) <= statistics.ALPHA


def test_this_shop_would_fool_an_interval_that_ignores_repeat_customers(receipts):
    runs = [list(daily_reports(receipts, seed, HALVES, by_customer=False)) for seed in range(25)]
    lifts = [[day["arms"]["blend"]["lift"]["revenue_per_receipt"] for day in run] for run in runs]
    alarms = [
        any((lift["relative"]["low"] or 0) * (lift["relative"]["high"] or 0) > 0 for lift in run)
        for run in lifts
    ]

    assert np.mean(alarms) > 2 * statistics.ALPHA


def test_the_planned_lift_on_whole_receipts_is_found_as_often_as_the_plan_says(lines, receipts):
    plan = plan_of(traffic_of(lines.lazy()), Spread(1.0, 1.0, True), 2, 50)
    lift = next(
        row["whole_receipts_lift_percent"] for row in plan["detectable"] if row["days"] == 14
    )
    fortnight = receipts.filter(pl.col("time_ms") < pl.col("time_ms").min() + 14 * DAY_MS)
    ends = [list(daily_reports(fortnight, seed, HALVES, lift / 100))[-1] for seed in range(60)]
    lows = [end["arms"]["blend"]["lift"]["revenue_per_receipt"]["relative"]["low"] for end in ends]

    assert 0.6 < np.mean(np.array(lows) > 0) < 0.95


def test_the_planned_added_profit_is_found_as_often_as_the_plan_says(lines):
    traffic, rng = traffic_of(lines.lazy()), np.random.default_rng(0)
    spread = Spread(0.3, 0.1 * 0.9 * 2**2, True)  # one sale in ten adds an item with a margin of 2
    row = plan_of(traffic, spread, 2, 50)["detectable"][1]
    sales = round(traffic.receipts_per_day * row["days"] / 2)
    chances = [0.1 + row["added_profit"] / 1000 / 2, 0.1]
    verdicts = [
        verdict_of(outcomes_of(*(2 * (rng.random(sales) < chance) for chance in chances)))
        for _ in range(100)
    ]

    assert plan_of(traffic, spread, row["lift_percent"] + 1e-6, 50)["days"] == row["days"] == 14
    assert 0.6 < verdicts.count("sells more") / len(verdicts) < 0.95


def test_earlier_spending_narrows_the_interval_for_whole_receipts():
    rng = np.random.default_rng(0)
    wealth = rng.lognormal(3, 0.8, 4_000)
    outcomes = outcomes_of(*(wealth * rng.uniform(0.8, 1.2, len(wealth))).reshape(2, -1))

    def lift():
        arm = report_of(Experiment(1, "test", HALVES, 0), outcomes)["arms"]["blend"]
        return arm["lift"]["revenue_per_receipt"]["relative"]

    plain = lift()
    outcomes["usual_spending"] = wealth
    adjusted = lift()

    assert adjusted["low"] < 0 < adjusted["high"]
    assert adjusted["high"] - adjusted["low"] < (plain["high"] - plain["low"]) / 4


def test_a_gain_in_the_category_does_not_hide_a_loss_on_whole_receipts():
    outcomes = outcomes_of([8, 10] * 200, [9, 11] * 200)
    outcomes["category_profit"] = outcomes["arm"] == 0

    assert verdict_of(outcomes) == "sells less"


def test_without_a_single_purchase_the_interval_is_not_a_point():
    outcomes = outcomes_of([10] * 200, [10] * 200)
    outcomes["category_profit"], outcomes["items"] = 0, 2
    added = report_of(Experiment(1, "test", HALVES, 0), outcomes)["arms"]["blend"]["added_profit"]

    assert added["low"] < added["estimate"] == 0 < added["high"]


def verdict_of(outcomes):
    return report_of(Experiment(1, "test", HALVES, 0), outcomes)["arms"]["blend"]["verdict"]


def test_traffic_is_the_same_from_lines_as_from_receipts(lines, receipts):
    columns = (receipts[name].to_numpy() for name in ("time_ms", "customer", "items", "revenue"))

    assert traffic_of(lines.lazy()) == pytest.approx(measure_traffic(*columns))
    assert traffic_of(lines.lazy().with_columns(price=None)).metric == "items_per_receipt"
    assert traffic_of(lines.lazy().head(0)) is None


def outcomes_of(*revenues):
    outcomes = np.zeros(sum(map(len, revenues)), OUTCOMES)
    outcomes["unit"] = np.arange(len(outcomes))
    outcomes["arm"] = np.repeat(np.arange(len(revenues)), list(map(len, revenues)))
    outcomes["items"] = 1
    for measure in ("revenue", "profit", "category_profit"):
        outcomes[measure] = np.concatenate(revenues)
    return outcomes


@pytest.mark.parametrize(
    ("with_offers", "without", "stopped_ms", "verdict"),
    [
        ([90, 110] * 20, [9, 11] * 20, None, "too early to tell"),
        ([5, 15] * 200, [5, 15] * 200, None, "too early to tell"),
        ([5, 15] * 200, [5, 15] * 200, DAY_MS, "no clear difference"),
        ([9.9, 10.1] * 200, [9.9, 10.1] * 200, None, "no clear difference"),
        ([10, 12] * 200, [9, 11] * 200, None, "sells more"),
        ([8, 10] * 200, [9, 11] * 200, None, "sells less"),
        ([10, 12] * 200, [9, 11] * 100, None, "split is off"),
    ],
)
def test_verdicts(with_offers, without, stopped_ms, verdict):
    experiment = Experiment(1, "test", HALVES, 0, stopped_ms)
    report = report_of(experiment, outcomes_of(with_offers, without))

    assert report["arms"]["blend"]["verdict"] == verdict
    assert (verdict in report["summary"]) == report["split"]["ok"]


def test_the_split_check_is_the_ratio_of_scipys_two_likelihoods():
    units, shares = np.array([840, 100, 60]), np.array([0.8, 0.1, 0.1])
    any_split = stats.dirichlet_multinomial.pmf(units, 100 * shares, units.sum())
    expected = stats.multinomial.pmf(units, units.sum(), shares) / any_split

    assert statistics.split_p_value(units, shares) == pytest.approx(expected)


def test_with_one_receipt_a_unit_the_variance_is_the_usual_one():
    values = np.random.default_rng(0).exponential(size=50)

    assert statistics.mean_of(values, np.ones(50)).variance == pytest.approx(stats.sem(values) ** 2)
