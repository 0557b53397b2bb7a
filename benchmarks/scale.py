"""A synthetic chain as large as the CTransRec paper's largest sets, and a tenth of it."""

import time

import polars as pl

from benchmarks import speed
from benchmarks.datasets import chain_lines, write_export
from benchmarks.tables import measuring, table
from benchmarks.trained import command_cost, scratch, training_rows
from checkout_rec_trainer.archive.shop import open_shop
from checkout_rec_trainer.fitting.ctransrec.fit import fit_ctransrec
from checkout_rec_trainer.fitting.ctransrec.options import Options
from tests.support.server import Installation

IMPORTED_SHARE = 1.5 / 3.9  # of the chain: 1.5 million lines


def run(plan):
    for name in ["chain-sample"] if plan.is_quick else ["chain-tenth", "chain"]:
        with measuring(name):
            shop = plan.shop(name)
            rows = training_rows(shop)
            for measure in (_ctransrec, _workers):
                with measuring(f"{measure.__name__} on {name}"):
                    rows += measure(shop)
            table(f"With `train --k 10` on {shop.title}.", ["", ""], rows)
            speed.run(plan, shop)
    _imports(0.001 if plan.is_quick else IMPORTED_SHARE)


def _ctransrec(shop):
    with open_shop(Installation(shop.home).settings) as opened:
        sales = opened.sales()
    options = Options(k=10)
    fit_ctransrec(sales.head(1000), options)  # loads the kernels
    started = time.perf_counter()
    fit_ctransrec(sales, options)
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


def _imports(share):
    lines, rows = chain_lines(share), []
    for copies in (1, 10):
        with scratch() as folder:
            ids = pl.col("receipt_id", "customer_id")
            parts = [lines.lazy().with_columns(ids + f"-{copy}") for copy in range(copies)]
            write_export(pl.concat(parts), folder / "export.csv")
            with measuring(f"importing {copies * len(lines):,} lines"):
                cost = command_cost(Installation(folder / "home"), "import", "export.csv")
                rows.append([copies * len(lines), *cost])
    table("`import` of synthetic lines, on SQLite.", ["lines", "seconds", "peak MB"], rows)
