"""The time of each command and each route, on both stores and on a small and a large shop."""

import time
from collections import defaultdict

from benchmarks.commands import time_commands, time_demo
from benchmarks.routes import SHOPIFY_VARIABLES, time_routes
from benchmarks.tables import measuring, table
from benchmarks.trained import STORES


def run(plan, large):
    small = plan.shop("synthetic")
    commands, routes = defaultdict(dict), defaultdict(dict)
    columns = []
    for shop in dict.fromkeys([small, large]):
        for store, title in STORES.items():
            columns.append(column := f"{'small' if shop is small else 'large'}, {title}")
            if store == "sqlite":
                for command, cost in shop.costs.items():
                    commands[command][column] = cost.seconds
            with measuring(column), shop.copy(store) as (installation, _):
                _add_a_version(installation.models)
                installation.env |= SHOPIFY_VARIABLES
                started = time.perf_counter()
                with measuring(f"routes, {column}"), installation.serving() as server:
                    commands["serve, until ready"][column] = time.perf_counter() - started
                    for route, seconds in time_routes(shop, server, plan.rounds * 5):
                        routes[route][column] = seconds * 1000
                retrains = shop is small and not plan.is_quick
                for command, seconds in time_commands(shop, installation, retrains=retrains):
                    commands[command].setdefault(column, seconds)
    if not plan.is_quick:
        with measuring("demo"):
            commands["demo, until its first offer"] = {columns[0]: time_demo()}
    sizes = f"Small is {small.title} and large is {large.title}."
    _slowest_first(f"Commands, in seconds, run once. {sizes}", columns, commands)
    _slowest_first(
        f"Routes, in milliseconds: the median, with the client's own time, which `/healthz` "
        f"shows. {sizes}",
        columns,
        routes,
    )


def _add_a_version(models):
    """So that there is one to roll back to, and one to prune."""
    models.use(models.publish(*models.load(models.current().version)))


def _slowest_first(title, columns, times):
    names = sorted(times, key=lambda name: -max(times[name].values()))
    table(title, ["", *columns], [[f"`{n}`", *map(times[n].get, columns)] for n in names])
