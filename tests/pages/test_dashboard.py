"""The dashboard and the API page, in a browser."""

import pytest
from playwright.sync_api import expect

from checkout_rec.rules import Rules

WINDOW = {"starts": "2031-03-01T08:00:30.250000+05:30", "ends": "2031-04-01T08:00:00Z"}
STORE_RULES = {
    "default_strategy": "blend",
    "blocked_items": ["honey"],
    "blocked_categories": ["Sweets"],
    "allowed_items": ["tulips"],
    "allowed_categories": [],
    "max_price": 4.99,
    "min_score": 0.07,
    "max_passes": 3,
    "pins": [{"item_id": "tulips", **WINDOW}],
    "boosts": [{"category": "Fruit", "factor": 1.5, **WINDOW}],
}
EVERY_RULE = STORE_RULES | {
    "stores": {"store-2": STORE_RULES, "__proto__": {"max_price": 1}},
    "allow_restricted": True,
    "restricted_terms": ["rum"],
    "exempt_items": ["lager"],
    "allow_unsold": True,
}


def rules_of(server):
    shown = server.call("GET", "/v1/rules")
    return Rules(**{name: shown[name] for name in Rules.model_fields})


def add(editor, label, text):
    editor.get_by_label(label, exact=True).fill(text)
    editor.keyboard.press("Enter")
    expect(editor.get_by_label(label, exact=True)).to_have_value("")


def save(editor):
    editor.get_by_role("button", name="Save").click()
    expect(editor.get_by_role("status")).to_contain_text("Saved")


def test_the_key_leaves_the_address_and_is_forgotten_on_signing_out(installation, open_page):
    page = open_page("/dashboard")
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    assert installation.key not in page.url

    page.get_by_role("button", name="Sign out").click()
    page.get_by_label("Key").fill("wrong")
    page.keyboard.press("Enter")

    expect(page.get_by_role("alert")).to_contain_text("unknown")
    expect(page.get_by_role("navigation")).to_be_hidden()


def test_an_edit_keeps_every_other_rule(server, open_page):
    assert set(EVERY_RULE) == set(Rules.model_fields)
    server.call("PUT", "/v1/rules", EVERY_RULE)
    editor = open_page("/dashboard", section="Rules")

    editor.get_by_label("Times passed over").fill("5")
    editor.get_by_label("Rules for").select_option("store-2")
    save(editor)

    assert rules_of(server) == Rules(**EVERY_RULE | {"max_passes": 5})


def test_a_stores_rules_can_be_made_from_nothing(server, open_page):
    editor = open_page("/dashboard", section="Rules")
    expect(editor.get_by_text("Safeguards")).to_be_visible()

    add(editor, "Add a store", "store-3")
    add(editor, "Blocked categories", "Sweets")
    editor.get_by_label("Offer only what is listed here").check()
    expect(editor.get_by_text("nothing is offered")).to_be_visible()
    add(editor, "Allowed items", "not-yet-sold")
    editor.get_by_label("Lowest score").fill("5")
    add(editor, "Pin an item", "bunch of")
    editor.get_by_label("Until").fill("2031-07-01T18:00")
    add(editor, "Boost a category", "Fruit")
    editor.get_by_role("link", name="Model").click()  # looking elsewhere loses no edit
    editor.get_by_role("link", name="Rules").click()
    save(editor)

    made = {
        "blocked_categories": ["Sweets"],
        "allowed_items": ["not-yet-sold"],
        "min_score": 0.05,
        "pins": [{"item_id": "tulips", "ends": "2031-07-01T18:00:00+02:00"}],
        "boosts": [{"category": "Fruit", "factor": 2}],
    }
    assert rules_of(server) == Rules(stores={"store-3": made})


def test_two_editors_changes_are_merged_and_a_clash_is_named(server, open_page):
    server.call("PUT", "/v1/rules", {"blocked_items": ["honey", "brie", "feta"]})
    editor = open_page("/dashboard", section="Rules")
    editor.get_by_role("button", name="Remove honey").click()
    add(editor, "Blocked items", "tulips")
    editor.get_by_label("Highest price").fill("5")
    theirs = {"blocked_items": ["honey", "brie", "salmon"], "max_price": 9, "max_passes": 2}
    server.call("PUT", "/v1/rules", theirs)

    editor.get_by_role("button", name="Save").click()
    expect(editor.get_by_text("Max price: they set 9")).to_be_visible()
    assert rules_of(server) == Rules(**theirs)
    save(editor)

    joined = {"blocked_items": ["brie", "salmon", "tulips"], "max_price": 5, "max_passes": 2}
    assert rules_of(server) == Rules(**joined)


def test_refused_rules_are_explained_and_stay_in_the_editor(server, open_page):
    editor = open_page("/dashboard", section="Rules")
    add(editor, "Pin an item", "tulips")
    editor.get_by_label("From").fill("2031-07-02T09:00")
    editor.get_by_label("Until").fill("2031-07-01T09:00")

    editor.get_by_role("button", name="Save").click()

    expect(editor.get_by_text("ends must be later than starts")).to_be_visible()
    expect(editor.get_by_label("From")).to_have_value("2031-07-02T09:00")
    assert rules_of(server) == Rules()


def test_why_names_the_cart_item(open_page):
    page = open_page("/dashboard", section="Why this offer?")

    add(page, "Cart", "spaghetti")

    first = page.locator("details").first
    expect(first).to_contain_text("Tomato and basil sauce")
    expect(first).to_contain_text("It goes with Spaghetti 500 g.")


def test_cycles_can_be_searched(installation, open_page):
    models = installation.models
    days = models.manifest(models.current().version)["cycles"]["Coffee"]
    page = open_page("/dashboard", section="Purchase cycles")

    page.get_by_label("Find a category").fill("coff")

    expect(page.locator(".bars")).to_have_text(f"Coffee{days:.0f} days")


def test_a_model_can_be_rolled_back_and_released(installation, server, open_page):
    models = installation.models
    first = models.current().version
    models.use(models.publish(*models.load(first)))
    page = open_page("/dashboard", section="Model")
    page.on("dialog", lambda dialog: dialog.accept())
    expect(page.locator(".bars").first).to_contain_text("popular")

    page.get_by_role("button", name="Roll back").click()

    expect(page.get_by_role("row", name=first)).to_contain_text("Live")
    assert tuple(models.current()) == (first, True)
    page.get_by_role("button", name="Release").click()
    expect(page.get_by_text("This version is held")).to_be_hidden()
    assert not models.current().held


def test_the_first_page_shows_the_money_of_a_till_that_asks_after_every_scan(server, open_page):
    server.call("PUT", "/v1/rules", {"pins": [{"item_id": "honey"}]})
    for number in range(4):
        sale = {"store_id": "=money", "receipt_id": f"money-{number}"}
        lines = [{"item_id": "spaghetti", "price": 1}]
        assert server.offers(cart=["spaghetti"], **sale) == ["honey"]
        if number:
            server.ask(cart=["spaghetti", "honey"], **sale)
            lines.append({"item_id": "honey", "price": 5, "cost": 3})
        server.checkout(items=lines, **sale)
    page = open_page("/dashboard")

    expect(page.get_by_role("group", name="Sales from taken offers")).to_contain_text("15.00")
    expect(page.get_by_role("group", name="Profit from taken offers")).to_contain_text("6.00")
    expect(page.get_by_role("group", name="Take rate")).to_contain_text("75.0%")
    expect(page.get_by_text("simulated")).to_be_hidden()
    page.get_by_role("button", name="Store").click()
    expect(page.get_by_role("row", name="=money")).to_contain_text("15.00")
    with page.expect_download() as saved:
        page.get_by_role("button", name="Download CSV").click()
    assert saved.value.suggested_filename == "offers-by-store.csv"
    assert '"\'=money",4,3,0.75,15.0,6.0,' in saved.value.path().read_text("utf-8-sig")
    page.get_by_role("link", name="Speed").click()
    expect(page.get_by_role("group", name="Median latency")).to_contain_text("ms")


def test_an_experiment_is_started_plotted_and_stopped(server, open_page):
    page = open_page("/dashboard", section="Experiments")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_label("Name").fill("<b>spring</b>")
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_role("heading", name="<b>spring</b>")).to_be_visible()
    for sale in map(str, range(30)):
        basket = ["spaghetti", *server.offers(receipt_id=sale, cart=["spaghetti"])]
        server.checkout(sale, [{"item_id": item, "price": 1} for item in basket])

    page.get_by_role("button", name="Stop").click()

    expect(page.get_by_role("img", name="earn: +100%").first).to_be_visible()
    assert not server.call("GET", "/v1/experiments")["experiments"][0]["running"]


def test_the_api_page_needs_no_other_host(open_page):
    page = open_page("/docs", key=None)

    page.locator(".opblock-post", has_text="/v1/recommendations").click()

    expect(page.get_by_role("button", name="Try it out")).to_be_visible()


@pytest.mark.parametrize("path", ["/", "/display", "/till", "/dashboard", "/docs"])
def test_pages_allow_only_their_own_scripts(server, path):
    policy = server.client.get(path).headers["content-security-policy"]

    assert "default-src 'self'" in policy
    assert "unsafe" not in policy


@pytest.mark.parametrize("path", ["missing.js", "shared", "..%2F__init__.py", "%00", "a" * 300])
def test_only_assets_are_served(server, path):
    assert server.client.get(f"/static/{path}").status_code in (401, 404)


def test_an_emoji_picture_holds_text_only(server):
    assert "🥛" in server.client.get("/emoji/🥛").text
    assert "&lt;script&gt;" in server.client.get("/emoji/<script>").text
    assert server.client.get("/emoji/a-long-sentence").status_code == 422
