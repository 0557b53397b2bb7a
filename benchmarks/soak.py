"""A worker's memory over a million requests."""

import re
from pathlib import Path

from benchmarks.load import mixed, pinned_server, put_under_load
from benchmarks.tables import measuring, table
from benchmarks.trained import STORES

REQUESTS, READINGS, MOST_ROUNDS = 1_000_000, 10, 240


def run(plan, shop):
    for store, title in STORES.items():
        with measuring(f"soak on {title}"):
            table(
                f"A worker's memory on {shop.title} and {title}, with one checkout to five offers.",
                ["requests", "resident MB", "peak so far", "failed"],
                _readings(plan, shop, store),
            )


def _readings(plan, shop, store):
    wanted, requests = 2_000 if plan.is_quick else REQUESTS, mixed(shop)
    rows, answered, failed = [], 0, 0
    with pinned_server(shop, store) as (_, target):
        for _ in range(MOST_ROUNDS):
            if answered >= len(rows) * wanted / READINGS:
                rows.append([answered, *_resident_and_peak_mb(target.worker), failed])
            if answered >= wanted:
                break
            got = put_under_load(target, requests, plan.seconds)
            answered, failed = answered + got.requests, failed + got.failed
    return rows


def _resident_and_peak_mb(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return [int(re.search(rf"{name}:\s+(\d+)", status)[1]) * 1024e-6 for name in ("VmRSS", "VmHWM")]
