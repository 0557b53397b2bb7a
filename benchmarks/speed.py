"""What an offer costs, beside the peer service in the same run."""

import json
import os
import sys
from contextlib import contextmanager, suppress
from itertools import count

import httpx
import polars as pl
import psutil

from benchmarks import load
from benchmarks.als import fitted_file
from benchmarks.datasets import DATA
from benchmarks.load import OFFERS, beside, case, gets, in_turns, pinned_server, posts
from benchmarks.tables import table
from benchmarks.trained import scratch
from checkout_rec.rules import DEFAULT_STRATEGY, STRATEGIES
from tests.support.redis_server import RedisServer, free_port, wait_until

PEER = "peer: FastAPI, implicit ALS, Redis"


def run(plan, shop):
    asks, default = posts(OFFERS, shop.questions), DEFAULT_STRATEGY
    with (
        _peer(shop) as peer,
        pinned_server(shop, "redis") as (server, on_redis),
        pinned_server(shop, "sqlite") as (_, on_sqlite),
    ):
        names = map(str, count())

        def in_an_experiment(seconds):
            named = {"name": next(names)}
            server.call("POST", "/v1/experiments", named | {"arms": {default: 50, "none": 50}})
            try:
                return load.put_under_load(on_redis, asks, seconds)
            finally:
                server.call("POST", "/v1/experiments/stop", named)

        cases = {
            PEER: case(peer, asks),
            f"default (`{default}`)": case(on_redis, asks),
            "default, by GET": case(on_redis, gets(OFFERS, shop.questions)),
            "default, on SQLite": case(on_sqlite, asks),
            "default, in an experiment": in_an_experiment,
            "default, `only_new`": case(on_redis, posts(OFFERS, shop.questions, only_new=True)),
        }
        for name in STRATEGIES:
            if name != default:
                cases[f"`{name}`"] = case(on_redis, posts(OFFERS, shop.questions, strategy=name))
        loads = in_turns(plan, cases)
    peer = loads.get(PEER)
    table(
        f"Offers on {shop.title}: one worker on one core, 16 connections, the median of "
        f"{plan.rounds} rounds. By POST and on Redis, whose CPU counts, unless stated.",
        ["", "CPU µs", "÷ peer", "p99 ms", "÷ peer", "requests/s", "worker MB", "failed"],
        [
            [
                name,
                *beside(got, peer, "cpu_us", "p99_ms"),
                got.per_second,
                got.megabytes,
                got.failed,
            ]
            for name, got in loads.items()
        ],
    )


@contextmanager
def _peer(shop):
    model_file, port = fitted_file(shop), free_port()
    url = f"http://127.0.0.1:{port}"
    with scratch() as folder, RedisServer(folder) as redis:
        redis.client.mset(_last_baskets(shop))
        command = [sys.executable, "-m", "benchmarks.peer", model_file, redis.url, str(port)]
        one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        with load.on_core(load.SERVER_CORE):
            process = psutil.Popen(command, cwd=DATA.parents[1], env=one_thread)

        def answers():
            assert process.poll() is None, "the peer has ended"
            with suppress(httpx.TransportError):
                return httpx.post(url + OFFERS, json=shop.questions[0], trust_env=False).is_success

        try:
            wait_until(answers, 120)
            yield load.Target(url, process, load.on_load_core(redis))
        finally:
            process.kill()
            process.wait()


def _last_baskets(shop):
    """Of the customers who will be asked about."""
    asked = [question["customer_id"] for question in shop.questions if "customer_id" in question]
    last = pl.col("item_id").filter(pl.col("time") == pl.col("time").max())
    theirs = shop.earlier.filter(pl.col("customer_id").is_in(asked))
    baskets = theirs.group_by("customer_id").agg(last).collect().iter_rows()
    return {f"basket:{customer}": json.dumps(items) for customer, items in baskets}
