from datetime import UTC, datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from checkout_rec.catalogue import Listing
from checkout_rec.engine.engine import Engine
from checkout_rec.engine.request import Request
from checkout_rec.engine.rules.prepared import ItemList
from checkout_rec.receipts import DAY_MS, Line
from checkout_rec.rules import STRATEGIES, Rules
from tests.support.engine import START_MS, Till, sale


@settings(
    derandomize=True,
    deadline=None,
    max_examples=120,
    suppress_health_check=[HealthCheck.function_scoped_fixture],  # each example sets all the rules
)
@given(st.data())
def test_every_strategy_gives_n_distinct_eligible_items_or_all_there_are(till, data):
    goods = {item["item_id"]: item for item in till.engine.search("", 1_000)}
    some = st.lists(st.sampled_from(sorted(goods)), max_size=40)
    categories = st.lists(
        st.sampled_from(sorted({g["category"] for g in goods.values()})), max_size=3
    )
    cart, blocked, out, pinned = (data.draw(some) for _ in range(4))
    allowed, banned = data.draw(st.none() | some), data.draw(categories)
    ceiling, n = data.draw(st.none() | st.floats(0, 9)), data.draw(st.integers(1, 100))
    till.rule(
        allow_restricted=True,
        allow_unsold=True,
        exempt_items=["carrier-bag"],
        blocked_items=blocked,
        max_price=ceiling,
        pins=[{"item_id": item} for item in pinned],
        stores={"s": {"allowed_items": allowed, "blocked_categories": banned}},
    )
    till.engine.assortment.set_stock("s", ItemList(out))

    offered = till.ids(cart, n=n, strategy=data.draw(st.sampled_from(STRATEGIES)))

    eligible = {
        item
        for item in set(goods if allowed is None else allowed) - {*cart, *blocked, *out}
        if not set(goods[item]["category"].split("|")) & set(banned)
        and goods[item]["category"] not in banned
        and (ceiling is None or goods[item]["price"] <= ceiling + 1e-6)
    }
    assert set(offered) <= eligible
    assert len(set(offered)) == len(offered) == min(n, len(eligible))


def ladder(**rules):
    """Items a to d, selling in that order."""
    till = Till(**rules)
    for times, item in enumerate("dcba", 1):
        till.sell(
            [Line(item, 1, 1.1 * times, "Sweet|Small" if item in "cd" else "Salt")], times=times
        )
    return till


def test_nothing_is_offered_before_the_rules_are_loaded():
    engine = Engine(None)
    engine.see(sale(1, 0, ["a"]))
    engine.warm_up()

    assert engine.recommend(Request(None, "s", [], 1, START_MS), None).offers == []


@pytest.mark.parametrize(
    ("rules", "offered"),
    [
        ({"blocked_categories": [" small"]}, "ab"),
        ({"allowed_categories": ["Sweet"], "allowed_items": ["b"]}, "bcd"),
        ({"allowed_items": []}, ""),
        ({"max_price": 2.2}, "cd"),
        ({"min_score": 0.2}, "ab"),
        ({"min_score": 0.9, "pins": [{"item_id": "d"}]}, "d"),
        ({"pins": [{"item_id": "c"}, {"item_id": "d"}, {"item_id": "unheard-of"}]}, "cdab"),
        ({"pins": [{"item_id": "d"}], "blocked_items": ["d"]}, "abc"),
        ({"boosts": [{"category": "Sweet", "factor": 10}]}, "cdab"),
        ({"boosts": [{"item_id": "a", "factor": 0.01}]}, "bcda"),
        ({"stores": {"s": {"blocked_items": ["a"]}, "other": {"blocked_items": ["b"]}}}, "bcd"),
        ({"allowed_items": ["a", "b"], "stores": {"s": {"allowed_items": ["b", "c"]}}}, "b"),
    ],
)
def test_rules(rules, offered):
    assert ladder(**rules).ids() == list(offered)


def test_a_pin_holds_from_its_start_until_its_end():
    starts, ends = (datetime.fromtimestamp((START_MS + d * DAY_MS) / 1000, UTC) for d in (1, 2))
    till = ladder(pins=[{"item_id": "d", "starts": starts, "ends": ends}])

    assert [till.ids(n=1, day=day) for day in (0, 1, 2)] == [["a"], ["d"], ["a"]]
    assert till.offers(n=1, day=1)[0].reason == "pinned"


def test_rules_hold_for_items_that_first_sell_afterwards():
    till = ladder(blocked_categories=["Fireworks"], blocked_items=["x"], pins=[{"item_id": "y"}])
    till.ids()
    for number in range(600):  # more than the arrays have room for
        till.sell([Line(f"rocket-{number}", category="Fireworks")])
    till.sell(["x", "y", Line("z", name="Smirnoff vodka")])

    assert till.ids() == list("yabcd")


def test_restricted_goods_need_allowing_and_bags_are_never_offered():
    till = Till()
    till.sell([Line("1", name="Red wine"), Line("2", name="Carrier bag"), Line("3", name="Tea")])
    assert till.ids() == ["3"]

    for rules, offered in [
        ({"allow_restricted": True}, {"1", "3"}),
        ({"restricted_terms": ["tea"]}, set()),
        ({"exempt_items": ["1"]}, {"1", "3"}),
        ({}, {"3"}),
    ]:
        till.rule(**rules)
        assert set(till.ids()) == offered


def test_an_item_that_stopped_selling_goes_but_a_slow_one_stays():
    till = Till()
    till.sell(["slow"], day=0)
    for day in range(60):
        till.sell(["steady", "delisted"] if day < 35 else ["steady"], day=day)
    assert till.ids() == ["steady", "slow"]

    till.sell(["delisted"])
    assert "delisted" in till.ids()


def test_a_store_is_not_offered_what_it_clearly_does_not_carry():
    till = Till()
    till.sell(["bread", "caviar"], times=40, store="city")
    till.sell(["bread"], times=40, store="village")
    till.sell(["bread"], store="just opened")
    till.sell(["rarity"], store="city")

    assert till.ids(store="village") == ["bread", "rarity"]
    assert "caviar" in till.ids(store="city")
    assert "caviar" in till.ids(store="just opened")


def test_an_offer_passed_over_too_often_rests_until_it_is_bought_or_a_month_goes_by():
    till = ladder(max_passes=2)
    till.sell(["b"], customer="ann", passed_over="a", day=1)
    assert "a" in till.ids(customer="ann")

    till.sell(["b"], customer="ann", passed_over="a", day=2)
    assert "a" not in till.ids(customer="ann")
    assert "a" in till.ids(customer="bob")
    assert "a" in till.ids(customer="ann", day=40)

    till.sell(["a"], customer="ann", day=3)
    assert "a" in till.ids(customer="ann")


def test_barcodes_and_weighed_codes_are_their_item_also_in_earlier_histories():
    till = Till()
    till.sell(["501", "tea"], customer="ann")
    listed = [Listing(item_id="ham", barcodes=["501"], code_prefixes=["2012"], price=3)]
    till.engine.assortment.take_listings(listed)
    till.sell(["201200450"], times=3)

    assert [(offer.item_id, offer.price) for offer in till.offers()] == [("ham", 3), ("tea", None)]
    assert till.ids(["201200990"]) == ["tea"]
    assert till.ids(customer="ann", only_new=True) == []

    till.engine.assortment.take_listings([Listing(item_id="501", price=9), Listing(item_id="ham")])
    prices = {offer.item_id: offer.price for offer in till.offers()}
    assert prices == {"ham": None, "501": 9, "tea": None}


def test_stock_that_names_no_store_holds_in_every_store():
    till = ladder()
    till.ids()
    till.engine.assortment.set_stock("", ItemList(["a"]))
    till.engine.assortment.set_stock("s", ItemList(["b"]))

    assert [till.ids(store=store) for store in ("s", "other")] == [list("cd"), list("bcd")]


def test_names_in_rules_that_match_nothing_are_listed():
    rules = Rules(
        blocked_categories=["sweet", "Swet"],
        stores={"s": {"pins": [{"item_id": "a"}, {"item_id": "typo"}]}},
    )

    assert ladder().engine.assortment.unknown_names(rules) == ["typo", "Swet"]
