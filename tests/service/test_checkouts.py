from datetime import UTC, datetime, timedelta

import pytest

from checkout_rec import limits
from checkout_rec.receipts import Receipt
from tests.support.server import checkout_of

LINES = '"lines": [{"item_id": "spaghetti"}]'


def log_end(shop):
    return shop.installation.on_store(lambda store: store.end("receipts"))


def logged_since(shop, positions):
    entries, _ = shop.installation.on_store(
        lambda store: store.read("receipts", positions, limit=1000)
    )
    return [Receipt.decode(entry) for entry in entries]


def test_the_same_sale_with_other_quantities_is_a_conflict(shop_server):
    now = datetime.now(UTC)

    def post(items, hours_ago=0, **fields):
        time = (now - timedelta(hours=hours_ago)).isoformat()
        body = checkout_of("restarting", items, store_id="store-1", time=time, **fields)
        return shop_server.client.post("/v1/checkouts", json=body)

    assert post(["spaghetti"], lane_id="1").json()["status"] == "recorded"
    assert post(["spaghetti"], hours_ago=11).json()["status"] == "duplicate"
    conflict = post(["spaghetti", "spaghetti"])
    assert (conflict.status_code, conflict.json()["errors"][0]["field"]) == (409, "receipt_id")
    assert post(["whole-milk"], lane_id="2").json()["status"] == "recorded"
    assert post(["whole-milk"], hours_ago=13).json()["status"] == "recorded"


def test_a_checkout_can_bring_the_offer_for_its_basket(shop_server):
    (best,) = shop_server.offers(strategy="popular")

    first = shop_server.checkout("with offer", [best], n=100, customer_id="card-2")
    retry = shop_server.checkout("with offer", [best], n=1, customer_id="card-2")

    assert len(first["items"]) == 100
    assert best not in [offer["item_id"] for offer in first["items"]]
    assert (retry["status"], len(retry["items"]), retry["degraded"]) == ("duplicate", 1, False)
    assert "items" not in shop_server.checkout("without offer", [best])


def test_null_and_empty_mean_absent_and_a_tills_own_fields_are_ignored(running_shop, shop_server):
    start = log_end(running_shop)
    line = {"item_id": "spaghetti", "quantity": None, "price": None, "category": 1102, "vat": 7}

    shop_server.checkout("sparse", [line], customer_id="", store_id=None, time=None, cashier="Jo")

    (receipt,) = logged_since(running_shop, start)
    assert receipt[:4] == ("sparse", "", None, None)
    assert receipt.lines == [("spaghetti", 1, None, "1102", None, None)]
    assert len(shop_server.offers(n=None, cart=None, at=None, strategy=None, only_new=None)) == 1


def test_a_sale_with_a_discount_line_is_recorded_without_it(running_shop, shop_server):
    start, discount = log_end(running_shop), {"item_id": "10% off", "price": -0.4}
    returned = {"item_id": "whole-milk", "quantity": -1, "price": -2}

    replies = [
        shop_server.checkout(number, lines, customer_id="card-off")["status"]
        for number, lines in [("off", ["spaghetti", discount, returned]), ("off 2", [discount])] * 2
    ]

    assert replies == ["recorded", "recorded", "duplicate", "duplicate"]
    lines = {each.receipt_id: each.lines for each in logged_since(running_shop, start)}
    assert [line[:3] for line in lines["off"]] == [("spaghetti", 1, None), ("whole-milk", -1, 2)]
    assert lines["off 2"] == []
    running_shop.installation.invoke("archive")


def test_an_inactive_product_is_not_offered(shop_server):
    (best,) = shop_server.offers(strategy="popular")

    def is_offered(client):
        return best in client.get("/v1/recommendations?strategy=popular&n=20").text

    shop_server.call("PUT", "/v1/catalogue", {"items": [{"item_id": best, "active": False}]})
    shop_server.on_every_worker(lambda client: not is_offered(client))
    shop_server.call("PUT", "/v1/catalogue", {"items": [{"item_id": best, "active": True}]})
    shop_server.on_every_worker(is_offered)


@pytest.mark.parametrize(
    ("body", "field"),
    [
        (f"{{{LINES}}}", "receipt_id"),
        (f'{{"receipt_id": 1.5, {LINES}}}', "receipt_id"),
        (f'{{"receipt_id": "{"r" * (limits.ID_LENGTH + 1)}", {LINES}}}', "receipt_id"),
        (f'{{"receipt_id": "\\ud800", {LINES}}}', "body"),
        (f'{{"receipt_id": "r", "time": "2024-03-01T19:00:00", {LINES}}}', "time"),
        (f'{{"receipt_id": "r", "time": 20240301, {LINES}}}', "time"),
        ('{"receipt_id": "r", "lines": []}', "lines"),
        ('{"receipt_id": "r", "lines": [{"item_id": "a"}, {}]}', "lines.1.item_id"),
        ('{"receipt_id": "r", "lines": [{"item_id": "a", "quantity": NaN}]}', "lines.0.quantity"),
        ('{"receipt_id": "r", "lines": [{"item_id": "a", "price": 1e999}]}', "lines.0.price"),
        ("[" * 5000, "body"),
        ("", "body"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_checkout_names_its_field_and_stores_nothing(running_shop, body, field):
    start = log_end(running_shop)

    response = running_shop.server.client.post("/v1/checkouts", content=body)

    assert (response.status_code, response.json()["errors"][0]["field"]) == (422, field)
    assert log_end(running_shop) == start


def test_a_backlog_gets_a_result_for_each_receipt(shop_server):
    good = checkout_of("offline 1", ["spaghetti"], customer_id="offline")
    backlog = [
        good,
        {"receipt_id": "offline 2"},
        good,
        good | {"lines": [{"item_id": "whole-milk"}]},
        "not a receipt",
        good | {"receipt_id": "offline 3"},
    ]

    results = shop_server.call("POST", "/v1/checkouts/batch", {"receipts": backlog})["results"]

    statuses = ["recorded", "rejected", "duplicate", "conflict", "rejected", "recorded"]
    assert [result["status"] for result in results] == statuses
    assert results[1]["errors"][0]["field"] == "lines"
    assert len(shop_server.call("GET", "/v1/customers", customer_id="offline")["receipts"]) == 2


@pytest.mark.parametrize("with_checkout", [False, True])
def test_an_offer_that_keeps_being_passed_over_rests(shop_server, with_checkout):
    customer = f"unmoved {with_checkout}"
    rules = {"max_passes": 2, "pins": [{"item_id": "tomato-sauce"}]}
    shop_server.call("PUT", "/v1/rules", rules)

    offers = []
    for visit in range(3):
        sale = {"receipt_id": f"{customer} {visit}", "customer_id": customer}
        if with_checkout:
            offers += [
                shop_server.checkout(items=["spaghetti"], n=1, **sale)["items"][0]["item_id"]
            ]
        else:
            offers += shop_server.offers(cart=["spaghetti"], **sale)
            shop_server.checkout(items=["spaghetti"], **sale)

    assert [offer == "tomato-sauce" for offer in offers] == [True, True, False]


def test_an_erased_or_opted_out_customers_receipts_are_anonymous(running_shop, shop_server):
    def held(customer):
        return shop_server.call("GET", "/v1/customers", customer_id=customer)["receipts"]

    yesterday = (datetime.now(UTC) - timedelta(days=1)).isoformat()
    shop_server.checkout("e1", ["spaghetti"], customer_id="erased")
    shop_server.call("DELETE", "/v1/customers", customer_id="erased")
    shop_server.call("PUT", "/v1/customers/opt-out", {"customer_id": "private"})
    start = log_end(running_shop)

    shop_server.checkout("e2", ["spaghetti"], customer_id="erased", time=yesterday)
    shop_server.checkout("e3", ["spaghetti"], customer_id="private", n=1)
    assert held("erased") == held("private") == []
    shop_server.checkout("e4", ["spaghetti"], customer_id="erased")

    logged = [receipt.customer_id for receipt in logged_since(running_shop, start)]
    assert logged == [None, None, "erased"]
    assert len(held("erased")) == 1
    shop_server.call("DELETE", "/v1/customers", {"customer_id": "erased"})
    assert held("erased") == []
