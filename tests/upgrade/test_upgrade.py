"""What each release left on disk works under today's code, with no step by hand."""

import json
from contextlib import contextmanager
from operator import itemgetter
from typing import NamedTuple

import pytest

from tests.support.server import Installation, Server, redis_if
from tests.upgrade.homes import FIXTURES, STORES, answers_of, releases, reply_to, store_in, unpack

# These tell of the program or of today's date, and not of what is stored.
NOT_STORED = {"built_in_restricted_terms", "days"}
DROPPED = {"taken_any", "any_bought_rate"}


class OldShop(NamedTuple):
    installation: Installation
    server: Server
    expected: dict
    source: str


@contextmanager
def opened(release, source, store, folder):
    if source == "home":
        unpack(FIXTURES / release / f"{store}.tar.xz", folder)
        with store_in(folder, store) as redis:
            yield Installation(folder / "home", redis and redis.url), answers_of(release)[store]
    else:
        unpack(FIXTURES / release / "backup.tar.xz", folder)
        with redis_if(store, folder) as redis:
            installation = Installation(folder / "home", redis and redis.url)
            installation.invoke("restore", folder / "backup.zip")
            yield installation, answers_of(release)["backup"]


@pytest.fixture(
    scope="module",
    params=[
        (release, source, store)
        for release in releases()
        for source in ("home", "backup")
        for store in STORES
    ],
    ids="-".join,
)
def old_shop(request, tmp_path_factory):
    """Being served. Tests share it, and only the last of them changes its answers."""
    folder = tmp_path_factory.mktemp("upgrade")
    with (
        opened(*request.param, folder) as (installation, expected),
        installation.serving() as server,
    ):
        yield OldShop(installation, server, expected, request.param[1])


def assert_holds(actual, expected, where):
    """Today's reply may have more fields, and another processor may round differently."""
    if isinstance(expected, dict):
        for name in expected.keys() - NOT_STORED:
            assert name in actual, f"{where} lacks {name}"
            assert_holds(actual[name], expected[name], f"{where}.{name}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), f"{where}: {actual} != {expected}"
        for place, pair in enumerate(zip(actual, expected, strict=True)):
            assert_holds(*pair, f"{where}.{place}")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=1e-3, abs=1e-5), where
    else:
        assert actual == expected, where


def with_first_offer_alone(reply):
    return reply | {"items": [item | {"score": None} for item in reply["items"][:1]]}


def with_old_default(request):
    """It was `blend` in the fixtures' shop."""
    is_offer = request["url"] == "/v1/recommendations"
    return request | {"params": {"strategy": "blend"} | request["params"]} if is_offer else request


def in_todays_measures(report):
    """An offer is now taken if any item offered was, and the summary speaks of profit."""
    arms = {
        name: {field: arm[field] for field in arm.keys() - DROPPED} | {"taken": arm["taken_any"]}
        for name, arm in report.get("arms", {}).items()
    }
    return {name: report[name] for name in report.keys() - {"summary"}} | (
        {"arms": arms} if arms else {}
    )


def assert_same_answers(shop, *topics):
    for topic in topics:
        for answer in shop.expected["answers"][topic]:
            request = answer["request"]
            replies = [reply_to(shop.server.client, with_old_default(request)), answer["reply"]]
            if topic == "experiments":
                replies[1] = in_todays_measures(replies[1])
            if topic == "keys":  # a restore does not keep their order
                replies = [sorted(reply["keys"], key=itemgetter("key_id")) for reply in replies]
            if topic == "offers" and replies[0].get("strategy") == "blend":
                # It has one source fewer than in 0.1.0, which moves scores and lower places.
                replies = list(map(with_first_offer_alone, replies))
            assert_holds(*replies, str(request))


def assert_decisions_hold(shop):
    store_id, blocked = (shop.expected["never_offered"][name] for name in ("store_id", "items"))
    question = {"store_id": store_id, "at": shop.expected["asked_at"], "n": 100}
    offers = shop.server.offers(**question, strategy="popular")
    assert offers
    assert not {*blocked} & {*offers}
    for customer_id in shop.expected["forgotten_customers"]:
        assert not shop.server.call("GET", "/v1/customers", customer_id=customer_id)["known"]


def test_the_same_model_serves(old_shop):
    assert old_shop.server.ask()["model_version"] == old_shop.expected["model_version"]


@pytest.mark.parametrize(
    "topic", ["offers", "repurchases", "histories", "rules", "keys", "experiments"]
)
def test_the_answers_are_the_same(old_shop, topic):
    assert_same_answers(old_shop, topic)


def test_blocks_and_erasures_hold(old_shop):
    assert_decisions_hold(old_shop)


def test_what_was_imported_is_listed_as_one_import(old_shop):
    (listed,) = json.loads(old_shop.installation.invoke("imports", "list", "--json"))["imports"]

    assert listed["import_id"] == "earlier"
    assert 0 < listed["receipts"] < old_shop.expected["stored_receipts"]


def test_keys_open_what_they_did(old_shop):
    def status(name):
        with old_shop.server.client_with(old_shop.expected["keys"][name]) as client:
            return client.get("/v1/keys/me").status_code

    assert [status(name) for name in ("till", "display", "revoked")] == [200, 200, 401]


def test_receipts_sent_again_count_once_and_training_loses_nothing(old_shop):
    installation, server, expected, source = old_shop
    for receipt in expected["logged_receipts"] + expected["archived_receipts"]:
        status = server.call("POST", "/v1/checkouts", receipt)["status"]
        assert status == "duplicate" or source == "backup"  # which holds no sale marks

    if source == "home":
        trained = json.loads(installation.invoke("train", "--k", 8, "--epochs", 1, "--json"))
        assert_holds(trained, expected["trained_on"] | {"current": True}, "train")
        server.wait_for_model(trained["version"])
    else:  # the receipts that training reads, without fitting the same ones again
        installation.invoke("archive")

    copy = installation.settings.home.with_name("after.zip")
    stored = json.loads(installation.invoke("backup", copy, "--json"))
    assert stored["receipts"] == expected["stored_receipts"]
    assert_same_answers(old_shop, "histories", "rules", "keys", "experiments")
    assert_decisions_hold(old_shop)
