"""Costs as shops really have them, and what stands in where they are missing."""

import pytest

from checkout_rec.catalogue import Listing
from checkout_rec.engine.request import Request
from checkout_rec.receipts import Line
from tests.support.engine import Till


def margins_after(*lines, catalogue=()):
    till = Till()
    for line in lines:
        till.sell([line])
    till.engine.assortment.take_listings(catalogue)
    items = till.engine.explain(Request(None, "s", (), 100, till.start_ms), None)["items"]
    return {i["item_id"]: (i["earnings"]["margin"], i["earnings"]["margin_basis"]) for i in items}


def test_a_gap_is_filled_from_the_category_and_else_from_the_shop():
    margins = margins_after(
        Line("tea", 1, 4, "Drinks", cost=1),
        Line("scone", 1, 4, "Cakes", cost=3),
        Line("milk", 1, 2, "Drinks", cost=2.5),  # a loss leader says nothing of other items
        Line("cola", 1, 2, "drinks", cost=0),
        Line("soap", 1, 6, "Household"),
    )

    assert margins == {
        "tea": (3, "cost"),
        "scone": (1, "cost"),
        "milk": (-0.5, "cost"),
        "cola": (1.5, "category"),
        "soap": (3, "shop"),
    }


def test_without_costs_the_price_stands_in_and_without_prices_a_unit():
    assert margins_after(Line("tea", 1, 4)) == {"tea": (4, "price")}
    assert margins_after(Line("tea")) == {"tea": (1, "unit")}


def test_the_catalogue_wins_and_a_later_receipt_without_a_cost_keeps_the_earlier():
    lines = Line("tea", 1, 4, cost=1), Line("tea", 1, 5), Line("jam", 1, 4, cost=1)
    catalogue = [Listing("jam", cost=3.5), Listing("tea", cost=0)]

    assert margins_after(*lines, catalogue=catalogue) == {"tea": (4, "cost"), "jam": (0.5, "cost")}


@pytest.mark.parametrize(("others_cost", "expected"), [(1, (0, "cost")), (None, (3.3, "price"))])
def test_a_cost_equal_to_the_price_is_believed_only_where_most_costs_are_entered(
    others_cost, expected
):
    others = [Line(item, 1, 2, cost=others_cost) for item in ("jam", "rye")]

    assert margins_after(Line("tea", 1, 3.3, cost=3.3), *others)["tea"] == expected
