"""Training that goes on from the live model, and training on a Ray cluster."""

import json
import subprocess
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from checkout_rec.errors import UserError
from checkout_rec.models.key_table import row_of
from checkout_rec.models.saved import Model
from checkout_rec.service.privacy import erase
from checkout_rec_trainer.archive.shop import open_shop
from checkout_rec_trainer.fitting import nightly, ranker
from checkout_rec_trainer.fitting.ctransrec.options import Options
from checkout_rec_trainer.ray_cluster import ray_cluster
from tests.support.ray_nodes import RAY_VARIABLES, ray_nodes
from tests.support.redis_server import free_port, wait_until
from tests.support.server import PROGRAM, Installation


def model_of(installation):
    version = installation.models.current().version
    return Model.from_bundle(version, *installation.models.load(version))


@pytest.mark.parametrize("partition_lines", [1_000_000, 3_000])
def test_the_next_night_goes_on_learns_what_is_new_and_forgets_the_erased(
    trained_home, tmp_path, monkeypatch, partition_lines
):
    monkeypatch.setattr(nightly, "FEWEST_TO_COMPARE", 20)
    monkeypatch.setattr(ranker, "NIGHTLY", ranker.NIGHTLY._replace(fewest_answers=10))
    home = Installation.copy_of(trained_home, tmp_path).settings.home
    shop = Installation(home, partition_lines=partition_lines)
    live = model_of(shop)
    with open_shop(shop.settings) as opened:
        lines = opened.lines().filter(pl.col("quantity") > 0).sort("time").collect()
        gone, back, stays = lines["customer_id"].drop_nulls().unique(maintain_order=True)[:3]
        keys = {card: opened.customer_key(card) for card in (gone, back, stays)}
        for card in (gone, back):
            opened.run(erase(opened.store, opened.secret, card, 0))
    later = lines.tail(400).with_columns(
        pl.col("item_id").replace("bananas", "plantains"),
        receipt_id="later-" + pl.col("receipt_id"),
        customer_id=pl.lit(back),
        time=lines["time"].max() + pl.duration(hours=16, seconds=pl.col("time").rank("dense")),
    )
    later.write_csv(tmp_path / "later.csv")
    shop.invoke("import", tmp_path / "later.csv")

    outcome = json.loads(shop.invoke("train", "--json"))

    model = model_of(shop)
    assert (outcome["continued_from"], outcome["current"]) == (live.version, True)
    assert "new to both it and the live model" in outcome["verdict"]
    assert "plantains" in list(model.item_ids)
    assert row_of(model.customers, keys[gone]) == -1
    assert (
        0 < np.linalg.norm(model.ranker.w2 - live.ranker.w2) < 0.1 * np.linalg.norm(live.ranker.w2)
    )

    def likeness(card):
        old, new = (
            each.ctransrec.q[row_of(np.array(each.customers), keys[card])]
            - each.ctransrec.q_stranger
            for each in (live, model)
        )
        return old @ new / np.linalg.norm(old) / np.linalg.norm(new)

    assert likeness(stays) > 0.8 > 0.6 > likeness(back)


@pytest.mark.parametrize(
    ("manifest", "lineage", "today", "cause"),
    [
        ({}, {}, {}, None),
        ({"lineage": None}, {}, {}, "earlier release"),
        ({"features": ["price"]}, {}, {}, "earlier release"),
        ({}, {}, {"options": {"k": 8}}, "other options"),
        ({}, {}, {"undone_imports": 1}, "undone"),
        ({"newest_ms": 2**62}, {}, {}, "no receipt is dated after"),
        ({}, {"receipts": 100}, {}, "earlier receipts have changed"),
        ({"customers": 1_000}, {}, {}, "earlier receipts have changed"),
        ({}, {"share": 0.79}, {}, "grown by 25%"),
        ({}, {"share": 0.85}, {"newest_ms": 2**62}, "28 days"),
    ],
)
def test_it_starts_afresh_when_that_is_due(trained, trained_home, manifest, lineage, today, cause):
    model, sales = trained
    before = sales.head(len(sales) - 10)
    fresh = sales.head(int(lineage.get("share", 1) * len(before)))
    stored = Installation(trained_home).models.manifest(model.version)
    stored["lineage"] = nightly.lineage_of(fresh, Options(), 0) | lineage
    stored |= {"receipts": len(before), "newest_ms": before.newest_ms} | manifest
    now = nightly.lineage_of(sales, Options(), 0) | today

    found = nightly.why_afresh(nightly.Live(model, stored), sales, now)

    assert cause in found if cause else found is None
    assert nightly.why_afresh(nightly.Live(replace(model, ranker=None), stored), sales, now)


@pytest.mark.parametrize(("negligible", "left_out"), [(0.001, 0), (0.1, 30)])
def test_held_back_receipts_wait_a_night_only_if_they_are_negligible(
    trained, trained_home, monkeypatch, negligible, left_out
):
    monkeypatch.setattr(nightly, "FEWEST_TO_COMPARE", 20)
    monkeypatch.setattr(nightly, "MOST_HELD_BACK", 30)
    monkeypatch.setattr(nightly, "NEGLIGIBLE", negligible)
    model, sales = trained
    manifest = Installation(trained_home).models.manifest(model.version)
    manifest["newest_ms"] = sales.head(len(sales) - 100).newest_ms

    night = nightly.continue_model(sales, Options(), nightly.Live(model, manifest), ())

    learned = sales.head(len(sales) - left_out)
    assert (night.facts["receipts"], night.facts["newest_ms"]) == (len(learned), learned.newest_ms)
    assert len(night.model.ctransrec.q) == len(learned.customer_keys)
    assert night.backtest


def test_a_node_that_is_lost_midway_changes_nothing(trained_home, tmp_path, bucket):
    places = {"models": f"{bucket}/models", "archive": f"{bucket}/archive"}
    shop = Installation(tmp_path / "home", partition_lines=3_000, **places)
    shop.invoke("import", trained_home.parent / "export.csv")
    expected = Installation(trained_home).models.manifest(
        model_of(Installation(trained_home)).version
    )

    with ray_nodes() as (address, (lost, _)):
        command = [PROGRAM, "train", "--json", "--ray", address]
        with subprocess.Popen(
            command, env=shop.env | RAY_VARIABLES, stdout=subprocess.PIPE
        ) as train:
            try:
                wait_until(lambda: lost.is_working() or train.poll() is not None, 200)
                lost.kill()
                output = train.communicate(timeout=500)[0]
            finally:
                train.kill()

    outcome = json.loads(output)
    assert shop.models.versions() == [outcome["version"]]
    assert outcome["ray"]["tasks"] > 50
    assert outcome["customers"] == expected["customers"]
    low, _ = expected["validation"]["blend"]["intervals"]["ndcg@10"]
    assert outcome["validation"]["blend"]["ndcg@10"] > 0.85 * low


def test_a_cluster_that_is_not_there_is_named_at_once():
    address = f"127.0.0.1:{free_port()}"

    with pytest.raises(UserError, match=f"Cannot reach Ray at {address}: .*refused"):
        ExitStack().enter_context(ray_cluster(address))
