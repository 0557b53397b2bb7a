"""What the synthetic shop sells."""

import tomllib
from importlib.resources import files
from typing import NamedTuple

import numpy as np
import polars as pl


class Range(NamedTuple):
    products: pl.DataFrame  # item_id, name, price, cost, popularity, picture, category
    cycles: dict[str, float]
    partner: np.ndarray  # (items,) the row of each item's complement; -1 for none


def product_range(items: int | None) -> Range:
    """The listed products. A smaller range keeps the popular ones; a larger one adds variants."""
    listed = tomllib.loads(files(__package__).joinpath("products.toml").read_text("utf-8"))
    originals = pl.DataFrame(
        [
            (item_id, *facts, category)
            for category, products in listed["products"].items()
            for item_id, facts in products.items()
        ],
        schema=["item_id", "name", "price", "popularity", "picture", "category"],
        orient="row",
    ).sort("popularity", descending=True, maintain_order=True)
    ids = originals["item_id"].to_list()
    complements = listed["complements"]
    partner_of = np.array([ids.index(complements[i]) if i in complements else -1 for i in ids])

    variant, original = np.divmod(np.arange(items or len(ids)), len(ids))
    partner = np.where(partner_of[original] < 0, -1, partner_of[original] + variant * len(ids))
    partner[partner >= len(partner)] = -1

    # Best sellers bring people in, so they are priced keenly.
    keenness = np.linspace(0.3, 1, len(ids))
    margin_rates = keenness * np.random.default_rng(0).uniform(0.3, 0.6, len(ids))

    def numbered(column: str, pattern: str) -> pl.Expr:
        renamed = pl.format(pattern, column, "number")
        return pl.when(pl.col("number") > 1).then(renamed).otherwise(column).alias(column)

    products = (
        originals[original]
        .with_columns(number=variant + 1)
        .with_columns(
            numbered("item_id", "{}~{}"),
            numbered("name", "{}, no. {}"),
            pl.col("popularity") / pl.col("number"),  # Zipf's law gives the long tail
        )
        .with_columns(cost=(pl.col("price") * (1 - margin_rates[original])).round(2))
        .drop("number")
    )
    stocked = set(products["category"].unique())
    cycles = {name: float(days) for name, days in listed["cycles"].items() if name in stocked}
    return Range(products, cycles, partner)
