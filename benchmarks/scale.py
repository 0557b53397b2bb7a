"""A synthetic chain as large as the CTransRec paper's largest sets, and a tenth of it."""

import asyncio
import time

import numpy as np
import polars as pl

from benchmarks import speed
from benchmarks.tables import measuring, say, table
from benchmarks.trained import command_cost, scratch, training_rows
from checkout_rec.engine.catalogue.items import Items
from checkout_rec.engine.live.counts import sold_lines
from checkout_rec.engine.live.sales import LiveSales
from checkout_rec.ids import text_key
from checkout_rec_trainer.archive.shop import open_shop
from checkout_rec_trainer.fitting.ctransrec.fit import fit_ctransrec
from checkout_rec_trainer.fitting.ctransrec.options import Options
from tests.support.server import Installation

ITEMS_A_STORE = 10_000


def run(plan):
    for name in ["chain-sample"] if plan.is_quick else ["chain-tenth", "chain"]:
        with measuring(name):
            shop = plan.shop(name)
            rows = training_rows(shop)
            for measure in (_ctransrec, _workers, _with_catalogue):
                with measuring(f"{measure.__name__} on {name}"):
                    rows += measure(shop)
            table(f"Trained on {shop.title}.", ["", ""], rows)
            speed.run(plan, shop)
    _store_table(20 if plan.is_quick else 2_000)


def _ctransrec(shop):
    with open_shop(Installation(shop.home).settings) as opened:
        sales = opened.sales()
        fit_ctransrec(sales.head(1000), Options())  # loads the kernels
        started = time.perf_counter()
        fit_ctransrec(sales, Options())
    return [["CTransRec alone, seconds", time.perf_counter() - started]]


def _workers(shop):
    """Proportional memory counts a page that two workers share once."""
    seconds, megabytes, model_megabytes = [], [], []
    with shop.copy("sqlite") as (installation, _):
        for workers in (1, 2):
            started = time.perf_counter()
            with installation.serving(workers=workers) as server:
                seconds.append(time.perf_counter() - started)
                for question in shop.questions[:500]:
                    closing = {"Connection": "close"}  # so that both workers are asked
                    server.client.post("/v1/recommendations", json=question, headers=closing)
                maps = [mapped for worker in server.workers() for mapped in worker.memory_maps()]
                megabytes.append(sum(mapped.pss for mapped in maps) / 1e6)
                model_megabytes.append(sum(m.pss for m in maps if "/versions/" in m.path) / 1e6)
    return [
        ["seconds until a worker is ready", seconds[0]],
        ["one worker, proportional MB", megabytes[0]],
        ["of which the model", model_megabytes[0]],
        ["what a second worker adds, MB", megabytes[1] - megabytes[0]],
        ["of which the model", model_megabytes[1] - model_megabytes[0]],
    ]


def _with_catalogue(shop):
    """Every item is listed, with a barcode."""
    listed = shop.earlier.unique("item_id").select("item_id", "name", "category", "price", "cost")
    listed = listed.with_columns(barcode=pl.format("50{}", 10**10 + pl.int_range(pl.len())))
    with shop.copy("sqlite") as (installation, _), scratch() as folder:
        listed.collect().write_csv(file := folder / "products.csv")
        cost = command_cost(installation, "catalogue", "import", file)
        started = time.perf_counter()
        with installation.serving(workers=1) as server:
            seconds = time.perf_counter() - started
            megabytes = sum(worker.memory_full_info().pss for worker in server.workers()) / 1e6
    return [
        ["`catalogue import` of every item, seconds", cost[0]],
        ["`catalogue import`, peak MB", cost[1]],
        ["seconds until a worker is ready with it", seconds],
        ["that worker, proportional MB", megabytes],
    ]


def _store_table(stores):
    """How long a worker's loop stands still when its counts by store move to a larger table."""
    live = LiveSales(Items(list(map(str, range(ITEMS_A_STORE)))))
    lines, starts = sold_lines(np.arange(ITEMS_A_STORE)), np.arange(0, ITEMS_A_STORE + 1, 10)
    for store in range(stores):
        times = np.zeros(len(starts) - 1, np.int64)
        live.count(times, times + text_key(str(store)), starts, lines)

    async def longest_pause(move):
        moving, longest = asyncio.create_task(move()), 0.0
        while not moving.done():
            started = time.perf_counter()
            await asyncio.sleep(0.001)
            longest = max(longest, time.perf_counter() - started)
        return 1000 * longest

    async def on_the_loop():
        live.use_store_items(*live.store_items_with_room())

    async def in_a_thread():
        live.use_store_items(*await asyncio.to_thread(live.store_items_with_room))

    on_loop, in_thread = (asyncio.run(longest_pause(move)) for move in (on_the_loop, in_a_thread))
    say(
        f"Moving the counts of {stores:,} stores with {ITEMS_A_STORE:,} items each takes "
        f"{on_loop:,.0f} ms. In a worker's thread, the loop pauses for {in_thread:.0f} ms."
    )
