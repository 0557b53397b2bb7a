import pytest

from checkout_rec.errors import UserError
from checkout_rec_trainer.importing.findings import Findings
from checkout_rec_trainer.importing.item_lists import read_catalogue_file, read_stock_file
from checkout_rec_trainer.importing.options import Options
from tests.support.exports import written


def catalogue(folder, text):
    items, _ = read_catalogue_file(written(folder, text), Options(), Findings())
    return {
        item.item_id: item.model_dump(exclude_unset=True, exclude={"item_id"}) for item in items
    }


def test_empty_cells_set_nothing_and_an_items_rows_add_up(tmp_path):
    text = """\
    SKU;Name;Price (€);Image URL;EAN;Barcode 2;Code prefix
    0017;Oat milk;1,50;https://example.com/a.png;111|222;'333;
    0017;;;;444;;
    HAM;;n/a;ham.png;;;20012
    JAM;;;;;;
    Total;;1,50;;;;
    """
    assert catalogue(tmp_path, text) == {
        "0017": {
            "name": "Oat milk",
            "price": 1.5,
            "image_url": "https://example.com/a.png",
            "barcodes": ["111", "222", "333", "444"],
        },
        "HAM": {"code_prefixes": ["20012"]},
    }


def test_shopify_variants_take_their_products_title(tmp_path):
    text = """\
    Handle,Title,Type,Option1 Value,Variant SKU,Variant Price,Image Src
    tee,Tee,Clothes,S,TEE-S,15,
    tee,,,M,,16,
    tee,,,,,,https://example.com/back.png
    mug,Mug,,Default Title,MUG,9,
    """
    assert catalogue(tmp_path, text) == {
        "TEE-S": {"name": "Tee - S", "category": "Clothes", "price": 15, "parent_id": "tee"},
        "Tee - M": {"category": "Clothes", "price": 16, "parent_id": "tee"},
        "MUG": {"name": "Mug", "price": 9},
    }


def test_a_faulty_item_is_refused_with_its_line(tmp_path):
    with pytest.raises(UserError, match="line 3: price"):
        catalogue(tmp_path, "item_id,price\nA,1\nB,-2\n")


def test_stock_by_store(tmp_path):
    def stock(text, store=None):
        return read_stock_file(written(tmp_path, text), store, Options(), Findings())[0]

    chain = "Store,SKU,On hand\ns1,A,0\ns1,B,2\ns1,B,3\ns2,A,-1\ns2,B,\n"
    assert stock(chain) == {"s1": {"A": 0, "B": 5}, "s2": {"A": -1}}
    assert stock(chain, "s2") == {"s2": {"A": -1}}
    assert stock("Item,Stock\nTea,0\n", "") == {"": {"Tea": 0}}
    with pytest.raises(UserError, match="--store"):
        stock("Item,Stock\nTea,0\n")


def test_an_age_restricts_an_item_and_a_denial_or_a_toys_age_does_not(tmp_path):
    ages = ["18", "16+", "yes", "No sale under 18", "Not restricted", "unchecked", "3+", "0"]
    text = "sku,price,age\n" + "".join(f"i{at},1,{age}\n" for at, age in enumerate(ages))

    flags = [item.get("age_restricted", False) for item in catalogue(tmp_path, text).values()]

    assert flags == [True] * 4 + [False] * 4


def test_costs_and_parents_are_read_and_a_cost_of_zero_sets_nothing(tmp_path):
    text = "SKU,Name,Cost price,Parent SKU\nTEE-S,Tee,4.5,TEE\nCAP,Cap,0,\n"

    assert catalogue(tmp_path, text) == {
        "TEE-S": {"name": "Tee", "cost": 4.5, "parent_id": "TEE"},
        "CAP": {"name": "Cap"},
    }


def test_draft_and_archived_products_are_inactive(tmp_path):
    text = """\
    Handle,Title,Option1 Value,Variant SKU,Variant Price,Status
    mug,Mug,Default Title,MUG,9,active
    tee,Tee,S,TEE-S,15,draft
    tee,,M,TEE-M,15,
    pot,Pot,Default Title,POT,20,archived
    """
    is_active = {item: facts["active"] for item, facts in catalogue(tmp_path, text).items()}

    assert is_active == {"MUG": True, "TEE-S": False, "TEE-M": False, "POT": False}
