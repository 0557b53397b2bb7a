"""Each route, called a few times in a row on an idle server."""

import base64
import hmac
import json
import time
from statistics import median

import jwt

from benchmarks.tables import measuring, say
from checkout_rec import limits
from checkout_rec.service.tasks.uploads import PART_BYTES

MOST_SECONDS = 1.0  # for the repeats of one route
_SHOP, _SECRET = "timed.myshopify.com", "a-secret-for-timing-that-is-long-enough"
SHOPIFY_VARIABLES = {
    "CHECKOUT_REC_SHOPIFY_SHOP": _SHOP,
    "CHECKOUT_REC_SHOPIFY_CLIENT_ID": "timed",
    "CHECKOUT_REC_SHOPIFY_SECRET": _SECRET,
    "CHECKOUT_REC_SHOPIFY_LOCATIONS": "1=1",
}


class Options(dict):
    """For httpx, where a call is more than a query or a JSON body."""


def _shopify_offer(question):
    claims = {"aud": "timed", "dest": f"https://{_SHOP}", "nbf": 0, "exp": time.time() + 60}
    token = {"Authorization": f"Bearer {jwt.encode(claims, _SECRET)}"}
    return Options(json=question | {"location_id": 1}, headers=token)


def _shopify_order(sale):
    lines = [{"name": line["item_id"], "quantity": 1, "price": 1} for line in sale["lines"]]
    times = dict.fromkeys(("created_at", "updated_at"), sale["time"])
    body = json.dumps({"name": f"#{sale['receipt_id']}", "line_items": lines} | times).encode()
    headers = {
        "X-Shopify-Topic": "orders/paid",
        "X-Shopify-Shop-Domain": _SHOP,
        "X-Shopify-Hmac-Sha256": base64.b64encode(hmac.digest(_SECRET.encode(), body, "sha256")),
    }
    return Options(content=body, headers=headers)


def _calls(shop, server):
    """Each route, with the query or body of its nth call. A later one may undo an earlier one."""
    asks = [ask for ask in shop.questions if "customer_id" in ask]
    items, store = shop.best_sellers[: limits.LISTED_ITEMS], asks[0]["store_id"]
    backlog = (shop.checkouts * limits.BATCH_RECEIPTS)[: limits.BATCH_RECEIPTS]

    def customer(n):
        return {"customer_id": asks[n]["customer_id"]}

    def experiment(n):
        if n:
            server.call("POST", "/v1/experiments/stop", {"name": str(n - 1)})
        return {"name": str(n), "arms": {"default": 50, "none": 50}}

    def newest_experiment(_):
        return {"name": server.call("GET", "/v1/experiments")["experiments"][0]["name"]}

    def spare_key(n):
        return {"key_id": server.call("POST", "/v1/keys", {"role": "admin"})["key_id"]}

    def new_upload(_):
        for waiting in server.call("GET", "/v1/tasks")["uploads"]:
            server.client.delete("/v1/uploads", params={"upload_id": waiting["upload_id"]})
        return {"name": "export.csv", "size": PART_BYTES}

    def upload(n):
        return {"upload_id": server.call("POST", "/v1/uploads", new_upload(n))["upload_id"]}

    pages = "/ /till /display /dashboard /docs /openapi.json /static/shared/api.js /emoji/x"
    status = "/healthz /readyz /metrics /v1/latency /v1/models /v1/keys /v1/keys/me /v1/rules"
    status += " /v1/screened /v1/shop /v1/categories /v1/stock /v1/tasks /v1/activity.csv"
    asked = ("GET /v1/recommendations", "POST /v1/recommendations", "POST /v1/explain")
    asked += ("GET /v1/next-categories", "POST /v1/next-categories")
    return {
        **dict.fromkeys(f"GET {path}" for path in f"{pages} {status}".split()),
        "POST /v1/experiments": experiment,
        **dict.fromkeys(asked, asks.__getitem__),
        f"GET /v1/recommendations ({limits.OFFERS}, for a stranger)": lambda n: {
            "n": limits.OFFERS
        },
        "GET /v1/repurchases": lambda n: customer(n) | {"at": asks[n]["at"]},
        "GET /v1/customers": customer,
        "GET /v1/items": lambda n: {"search": f"{items[n][:5]}{'?' * (n % 3 > 0)}"},
        "POST /v1/checkouts": shop.checkouts.__getitem__,
        f"POST /v1/checkouts/batch ({len(backlog):,} receipts)": lambda n: {
            "receipts": [sale | {"receipt_id": f"{n}-{at}"} for at, sale in enumerate(backlog)]
        },
        "GET /v1/activity": None,
        "GET /v1/experiments": None,
        "GET /v1/experiments/plan": None,
        "GET /v1/experiments/report": newest_experiment,
        "POST /v1/experiments/stop": newest_experiment,
        "DELETE /v1/display": lambda n: {"store_id": store, "lane_id": "1"},
        "POST /v1/keys": lambda n: {"role": "till", "store_id": store},
        "DELETE /v1/keys": spare_key,
        "PUT /v1/rules": lambda n: {"blocked_items": items[n : n + 20]},
        "POST /v1/rules/recall": lambda n: {"items": [items[-n]]},
        "GET /v1/rules/history": None,
        "POST /v1/rules/preview": lambda n: {"blocked_items": items[: n + 20]},
        "POST /v1/rules/item": lambda n: {"action": "block", "item_id": items[n + 50]},
        "POST /v1/explain (about a slow seller)": lambda n: asks[n] | {"about": items[-30 - n]},
        "GET /v1/items/review": lambda n: {"show": ("all", "screened")[n % 2]},
        "POST /v1/items/names": lambda n: {"items": items[:100]},
        "GET /v1/sales": lambda n: {"receipt_id": asks[n]["receipt_id"]},
        "POST /v1/customers/merge": lambda n: {"from": asks[n]["customer_id"], "into": f"new-{n}"},
        "PUT /v1/customers/opt-out": lambda n: customer(-1 - n) | {"opted_out": True},
        "DELETE /v1/customers": customer,
        "PUT /v1/stock (every item)": lambda n: {
            "store_id": store,
            "items": {item: (at + n) % 10 for at, item in enumerate(items)},
        },
        "PUT /v1/catalogue (every item)": lambda n: {
            "items": [{"item_id": item, "price": 1 + n} for item in items]
        },
        "PUT /v1/catalogue (one price)": lambda n: {"items": [{"item_id": items[n], "price": 0.5}]},
        "POST /v1/models/rollback": None,
        "POST /v1/models/release": None,
        "POST /tills/shopify/offer": lambda n: _shopify_offer(asks[n]),
        "POST /tills/shopify/webhooks": lambda n: _shopify_order(shop.checkouts[-1 - n]),
        "POST /v1/uploads": new_upload,
        f"PUT /v1/uploads ({PART_BYTES >> 10} KiB)": lambda n: Options(
            params=upload(n) | {"part": 0}, content=bytes(PART_BYTES)
        ),
        "DELETE /v1/uploads": upload,
        "POST /v1/tasks": lambda n: {"kind": "undo", "import_id": "there-is-none"},
    }


def time_routes(shop, server, repeats):
    """Yields names and median seconds."""
    with measuring(f"GET /v1/display on {shop.title}"):
        yield "GET /v1/display (first event)", _first_event(server)
    calls = _calls(shop, server)
    for name, fields_of in calls.items():
        (method, path, *_), times = name.split(), []
        with measuring(f"{name} on {shop.title}"):
            for n in range(1 if path == "/v1/models/rollback" else repeats):
                place = "json" if method in ("POST", "PUT") else "params"
                fields = fields_of(n) if fields_of else Options()
                options = fields if isinstance(fields, Options) else {place: fields}
                request = server.client.build_request(method, path, **options)
                started = time.perf_counter()
                response = server.client.send(request)
                times.append(time.perf_counter() - started)
                assert response.is_success, response.text
                if sum(times) > MOST_SECONDS:
                    break
            yield name, median(times)
    paths = server.call("GET", "/openapi.json")["paths"]
    described = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    if missing := described - {name.partition(" (")[0] for name in calls} - {"GET /v1/display"}:
        say(f"Not timed: {', '.join(sorted(missing))}.")


def _first_event(server):
    key = server.call("POST", "/v1/keys", {"role": "display", "store_id": "1", "lane_id": "1"})
    with server.client_with(key["key"]) as client:
        started = time.perf_counter()
        with client.stream("GET", "/v1/display") as events:
            next(events.raise_for_status().iter_lines())
            return time.perf_counter() - started
