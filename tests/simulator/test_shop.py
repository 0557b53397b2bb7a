from datetime import UTC, datetime, timedelta
from typing import get_args

import polars as pl
import pytest
from typer.testing import CliRunner

from checkout_rec.cli.main import build_program
from checkout_rec.engine.screening.terms import matches_in_category, matches_in_name
from checkout_rec.errors import UserError
from checkout_rec_trainer.commands.simulate import Kind
from checkout_rec_trainer.lines import SCHEMA
from checkout_rec_trainer.simulator.shop import SHOPS, simulate

END = datetime(2025, 6, 1, tzinfo=UTC)


@pytest.fixture(scope="module")
def shop():
    return simulate(end=END)


def share_holding(lines, item_id):
    holders = lines.filter(item_id=item_id)["receipt_id"].n_unique()
    return holders / lines["receipt_id"].n_unique()


def test_a_seed_gives_the_same_sales_whenever_they_end(shop):
    later = simulate(end=END + timedelta(hours=5)).lines

    assert later.with_columns(pl.col("time") - timedelta(hours=5)).equals(shop.lines)
    assert not simulate(1, end=END).lines.equals(shop.lines)


def test_lines_form_labelled_receipts_in_time_order(shop):
    lines = shop.lines
    headers = lines.select("receipt_id", "time", "store_id", "lane_id", "customer_id").unique()

    assert lines.schema == SCHEMA
    assert lines["time"].is_sorted()
    assert END - timedelta(hours=2) < lines["time"].max() <= END
    assert headers["receipt_id"].is_unique().all()
    assert headers["receipt_id"].str.starts_with("synthetic-").all()
    assert headers["customer_id"].is_null().mean() == pytest.approx(0.2, abs=0.03)
    assert headers["store_id"].n_unique() == 3


def test_categories_are_bought_on_their_cycles(shop):
    bought = shop.lines.filter(pl.col("quantity") > 0).drop_nulls("customer_id")
    gaps = bought.with_columns(
        gap=pl.col("time").diff().over("customer_id", "category").dt.total_hours() / 24
    )
    typical = dict(gaps.group_by("category").agg(pl.col("gap").median()).iter_rows())

    assert {name: typical[name] for name in shop.cycles} == pytest.approx(shop.cycles, rel=0.1)


def test_complements_are_bought_together(shop):
    for first, second in shop.complements:
        with_first = shop.lines.filter((pl.col("item_id") == first).any().over("receipt_id"))
        assert share_holding(with_first, second) > 0.4 > 4 * share_holding(shop.lines, second)


def test_a_promoted_item_is_cheaper_and_sells_more(shop):
    item_id, starts, ends = shop.promotions[-1]
    during = shop.lines.filter(pl.col("time").is_between(starts, ends))
    (usual_price,) = shop.products.filter(item_id=item_id)["price"]

    assert ends == END
    assert share_holding(during, item_id) > 3 * share_holding(shop.lines, item_id)
    assert during.filter(item_id=item_id)["price"].median() < usual_price


def test_returns_follow_purchases(shop):
    held = pl.col("quantity").cum_sum().over("customer_id", "item_id")

    assert shop.lines["quantity"].min() < 0
    assert shop.lines.select(held.min()).item() >= 0


def test_only_the_planted_goods_are_screened_out(shop):
    screened = {
        item.item_id
        for item in shop.catalogue
        if matches_in_name(item.name) or matches_in_category(item.category)
    }

    assert screened == {"lager", "red-wine", "cigarettes", "paracetamol", "carrier-bag"}


def test_odd_shops_are_odd():
    def lines_of(kind, **smaller):
        return simulate(**SHOPS[kind] | {"customers": 30} | smaller).lines

    chain = lines_of("chain", customers=6_000, items=5_000)
    sales = chain["item_id"].value_counts()["count"]

    assert lines_of("no-categories")["category"].is_null().all()
    assert lines_of("anonymous")["customer_id"].is_null().mean() > 0.8
    assert lines_of("wholesale")["receipt_id"].value_counts()["count"].median() > 100
    assert lines_of("years")["time"].dt.year().n_unique() > 4
    assert lines_of("no-habits")["category"].is_in(["Milk", "Bread"]).mean() < 0.01
    assert len(sales) == 5_000
    assert sales.max() > 50 * sales.median()
    assert set(get_args(Kind)) == set(SHOPS)


@pytest.mark.parametrize("size", [1, 4])
def test_tiny_shops(size):
    tiny = simulate(customers=size, items=size, days=20)

    assert 0 < tiny.lines["item_id"].n_unique() <= len(tiny.catalogue) == size


def test_the_command_writes_the_plain_layout_and_spares_an_existing_file(tmp_path):
    file = tmp_path / "shop.csv"
    command = ["simulate", str(file), "--customers", "5"]

    first = CliRunner().invoke(build_program(), command)
    written = file.read_text()
    second = CliRunner().invoke(build_program(), [*command, "--seed", "1"])

    assert "synthetic" in first.output
    assert written.startswith(
        "receipt_id,time,store_id,customer_id,item_id,quantity,price,category,name,cost\n"
    )
    assert isinstance(second.exception, UserError)
    assert file.read_text() == written
