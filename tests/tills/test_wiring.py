"""Offers meet their receipts however a till names them, and mistakes show."""

import json
import time
from datetime import UTC, datetime

import pytest

from tests.support.redis_server import wait_until
from tests.support.server import Installation, redis_if

PLACE = {"store_id": "store-1", "lane_id": "1"}


@pytest.fixture(params=["sqlite"])
def shop(request, trained_home, tmp_path):
    with redis_if(request.param, tmp_path) as redis:
        installation = Installation.copy_of(trained_home, tmp_path, redis and redis.url)
        with installation.serving() as server:
            yield installation, server


def activity(server):
    time.sleep(0.3)  # for the worker to log its answers
    return server.call("GET", "/v1/activity")


def failed_checks(installation):
    checks = json.loads(installation.invoke("doctor", "--json"))["checks"]
    return {each["check"]: each["message"] for each in checks if not each["ok"]}


def test_a_sale_id_finds_the_receipt_and_is_never_taken_for_a_receipt_number(shop):
    installation, server = shop
    (offer,) = server.offers(**PLACE, sale_id="7", cart=["spaghetti"])
    server.checkout("7", [offer], **PLACE)
    assert activity(server)["totals"]["taken"] == 0

    server.checkout("8", ["spaghetti", offer], sale_id="7", **PLACE)

    found = activity(server)
    assert (found["totals"]["taken"], found["wiring"]["sales_without_receipt"]) == (1, 0)
    assert failed_checks(installation).keys() <= {"data"}


@pytest.mark.parametrize("shop", ["sqlite", "redis"], indirect=True)
def test_a_nightly_export_settles_the_days_offers_once(shop, tmp_path):
    installation, server = shop
    server.call("POST", "/v1/experiments", {"name": "night", "arms": {"blend": 100}})
    rows = ["receipt_id,time,store_id,item_id,quantity,price"]
    for number in range(300):
        (offer,) = server.offers(**PLACE, receipt_id=f"n{number}", cart=["spaghetti"])
        bought = ["spaghetti", offer][: 1 + (number % 3 == 0)]
        rows += [f"n{number},{datetime.now(UTC).isoformat()},store-1,{i},1,2" for i in bought]
    (tmp_path / "night.csv").write_text("\n".join(rows))
    server.offers(**PLACE, receipt_id="voided", cart=["spaghetti"])
    assert activity(server)["wiring"]["sales_without_receipt"] == 301
    assert "import the till's export" in failed_checks(installation)["receipts"]

    for _ in range(2):
        installation.invoke("import", tmp_path / "night.csv")

        found = activity(server)
        assert (found["totals"]["offers"], found["totals"]["taken"]) == (300, 100)
        assert found["wiring"]["sales_without_receipt"] == 1
    arm = json.loads(installation.invoke("experiment", "report", "night", "--json"))["arms"][
        "blend"
    ]
    assert (arm["receipts"], arm["taken"], arm["without_receipt"]) == (300, 100, 1)


def test_the_doctor_names_each_mistake_and_what_was_meant(shop):
    installation, server = shop
    assert "requests" in failed_checks(installation)

    answer = server.ask(store_id="Store 1", cart=["SPAGHETTI", "bananas"])

    assert answer["unknown_items"] == ["SPAGHETTI"]
    wait_until(lambda: server.metrics()["unknown_items_total"] == 1)
    activity(server)
    failed = failed_checks(installation)
    assert "'SPAGHETTI' (perhaps 'spaghetti')" in failed["items"]
    assert "'Store 1' (perhaps 'store-1')" in failed["stores"]
    assert "sale_id" in failed["sales"]
    assert "FIX  items" in installation.run("doctor", status=1).stdout


def test_every_example_of_the_api_page_works_and_a_tills_need_only_a_till_key(shop):
    _, server = shop
    key = server.call("POST", "/v1/keys", {"role": "till", "store_id": "store-1"})["key"]
    tried = []
    for path, operations in server.call("GET", "/openapi.json")["paths"].items():
        for method, operation in operations.items():
            if body := operation.get("requestBody", {}).get("content", {}).get("application/json"):
                client = server.client_with(key) if "Tills" in operation["tags"] else server.client
                response = client.request(method, path, json=body["example"])
                assert response.is_success and "rejected" not in response.text, (
                    path,
                    response.text,
                )
                tried.append(path)

    assert "/v1/checkouts" in tried


@pytest.mark.parametrize(
    ("path", "is_open"),
    [
        *((path, True) for path in ("/v1/recommendations", "/v1/checkouts/batch", "/v1/items")),
        *((path, False) for path in ("/v1/rules", "/v1/customers", "/v1/keys", "/metrics")),
    ],
)
def test_only_the_tills_routes_answer_other_origins(shop_server, path, is_open):
    origin = {"Origin": "https://till.example", "Access-Control-Request-Method": "POST"}
    stranger = shop_server.client_with("wrong")

    for response in (
        stranger.options(path, headers=origin),
        stranger.get(path, headers=origin),
        shop_server.client.get(path, headers=origin),
    ):
        assert response.headers.get_list("access-control-allow-origin") == ["*"] * is_open
