"""Each command, run once as a user would, on an installation that may be changed."""

import subprocess
import time

import polars as pl

from benchmarks.datasets import write_export
from benchmarks.tables import measuring
from benchmarks.trained import command_cost
from checkout_rec_trainer.archive.shop import open_shop
from tests.support.redis_server import free_port
from tests.support.server import PROGRAM


def time_commands(shop, installation, *, retrains):
    """Yields names and seconds. Each command finds what the ones before it have left."""
    folder = installation.settings.home.parent
    write_export(shop.later, folder / "later.csv")
    items = shop.earlier.select("item_id", "name", "category", "price").unique("item_id").collect()
    items.write_csv(folder / "catalogue.csv")
    items.select("item_id", quantity=pl.int_range(pl.len()) % 10).write_csv(folder / "stock.csv")
    at, newest = shop.questions[0]["at"], installation.models.versions()[-1]
    # The words after | are left out of the name.
    lines = [
        "--help",
        "keys create | --store 1 --name timed",
        "keys list",
        "keys revoke | timed",
        "experiment plan",
        "experiment start | timed --arm default=50 --arm none=50",
        "experiment list",
        "experiment report | timed",
        "experiment stop | timed",
        "models list",
        f"models use | {newest}",
        "models rollback",
        "models release",
        "models prune | --keep 1",
        "doctor --json",
        "report",
        "export pairings",
        f"export due | --at {at}",
        "archive",
        "import later.csv --dry-run",
        "import later.csv",
        "imports list",
        "catalogue import | catalogue.csv",
        "stock import | stock.csv --store 1",
        "screened",
        "backup | shop.backup",
        "restore | shop.backup",
        "rebuild",
    ]
    if retrains:
        lines += ["simulate | simulated.csv", "train", "evaluate"]
    for line in [*lines, "imports undo | IMPORT"]:
        name = line.partition(" |")[0].replace("later.csv", "NEXT_TENTH")
        with measuring(f"{name} on {shop.title}"):
            if "IMPORT" in line:
                with open_shop(installation.settings) as opened:
                    opened.read_archive()
                    line = line.replace("IMPORT", opened.archive.imports[-1].id)
            yield name, command_cost(installation, *line.replace("|", "").split()).seconds


def time_demo():
    """The seconds until it has made its first offer."""
    started, command = time.perf_counter(), [PROGRAM, "demo", "--port", str(free_port())]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            assert any(line.startswith("The offer") for line in demo.stdout), "the demo has ended"
            return time.perf_counter() - started
        finally:
            demo.terminate()
