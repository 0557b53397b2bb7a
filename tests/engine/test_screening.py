import pytest

from checkout_rec.engine.screening import NOT_GOODS, restricted_by
from checkout_rec_trainer.screening_summary import Described, screen_items


@pytest.mark.parametrize(
    ("name", "category", "group"),
    [
        ("RED WINE750ML", None, "alcohol"),
        ("Bière blonde", None, "alcohol"),
        ("House special", "Drinks|BEERS/ALES", "alcohol"),
        ("Alcoholic ginger beer", None, "alcohol"),
        ("青岛啤酒", None, "alcohol"),
        ("e-cigarettes", None, "tobacco"),
        ("Scratch-card £2", None, "lottery"),
        ("Ibuprofen 200mg", "Health", "medicines"),
        (None, "COLD & FLU", "medicines"),
        ("Follow-on milk", "Baby", "infant formula"),
        ("Pregnancy test", None, "pregnancy"),
        ("Condoms x12", None, "sexual health"),
        ("Pads", "Adult incontinence", "incontinence"),
    ],
)
def test_restricted_goods_are_recognised(name, category, group):
    assert restricted_by(None).match(name, category) == group


@pytest.mark.parametrize(
    "name",
    [
        *("Ginger", "Root beer", "Ginger Ale", "Wine gums", "Red wine vinegar", "Rump steak"),
        *("Kale", "Pain au chocolat", "Scotch eggs", "Fruit cocktail", "Smoked salmon"),
        *("Beverages (Non Alcohol)", "Apple juice & cider", "Tea bags", "Bin bags", "PG Tips"),
        *("Asparagus tips", "Coffee", "Bag snacks", "Cola 2 l incl. bottle deposit"),
        *("Gift card holder", "Misc. beverages"),
    ],
)
def test_ordinary_goods_pass_both_screens(name):
    assert restricted_by(None).match(name, name) is None
    assert NOT_GOODS.match(name, name) is None


@pytest.mark.parametrize(
    "name", ["Bag 10p", "Carrier bags", "Bottle deposit", "Gift Card $25", "Tip", "Custom Amount"]
)
def test_what_is_not_goods_is_recognised(name):
    assert NOT_GOODS.match(name, None)


def test_a_broad_category_does_not_condemn_its_goods():
    assert NOT_GOODS.match("Leather satchel", "Bags|Misc") is None


def test_a_shops_own_terms_replace_the_built_in_ones():
    screen = restricted_by(["Energy drink", "beer", "", "c++"])

    assert screen.match("ÉNERGY-DRINKS", None) == "Energy drink"
    assert screen.match("Beer", None) == "beer"
    assert screen.match("Root beer", None) is None
    assert screen.match("Vodka", None) is None
    assert restricted_by([]).match("Vodka", None) is None


def test_the_summary_counts_matches_and_items_without_text():
    items = [
        ("1", "Lager", None),
        ("Gin", None, None),
        ("2", "Tip", None),
        ("SKU-0017", None, "13"),
    ]

    screening = screen_items(Described(*item) for item in items)

    assert screening.restricted["alcohol"].examples == ["Lager", "Gin"]
    assert list(screening.not_goods) == ["tips"]
    assert screening.items_without_text == 1
