"""Small exports whose headers mislead, say nothing, or hide several kinds of line."""

import pytest

from checkout_rec.errors import UserError
from tests.support.exports import column, read, written

SOLD = ("receipt_id", "item_id", "quantity", "price")


def test_a_price_that_grows_with_the_quantity_is_the_lines_total(tmp_path):
    text = """\
    Receipt,Date,Item,Qty,Price
    1,2024-03-01,Tea,1,3.00
    1,2024-03-01,Bun,2,4.00
    2,2024-03-02,Tea,3,9.00
    2,2024-03-02,Bun,1,2.00
    """
    exports = read(written(tmp_path, text))

    assert column(exports, "price") == [3, 2, 3, 2]
    assert (exports.counts.units, exports.counts.value) == (7, 18)
    assert [line["price"] for line in exports.example["lines"]] == [3, 2]


def test_headers_in_an_unlisted_language_are_read_by_their_contents(tmp_path):
    text = """\
    Kogus;Summa kokku;Tšekk;Kaup;Ühiku maksumus;Kuupäev
    2;5,00;T-501;Leib must;2,50;14.03.2024 09:10
    1;1,20;T-501;Piim täis;1,20;14.03.2024 09:10
    3;3,60;T-502;Piim täis;1,20;14.03.2024 11:40
    1;2,50;T-502;Leib must;2,50;14.03.2024 11:40
    """
    assert column(read(written(tmp_path, text)), *SOLD) == [
        ("T-501", "Leib must", 2, 2.5),
        ("T-501", "Piim täis", 1, 1.2),
        ("T-502", "Piim täis", 3, 1.2),
        ("T-502", "Leib must", 1, 2.5),
    ]


@pytest.mark.parametrize(
    "date", ["14 févr. 2024", "14. Februar 2024", "14 de febrero de 2024", "14 февраля 2024"]
)
def test_months_are_read_in_other_languages(tmp_path, date):
    exports = read(written(tmp_path, f"Receipt,Date,Item\n1,{date} 09:30,Tea\n"))

    assert exports.counts.first_time == "2024-02-14T09:30:00+00:00"


def test_a_month_with_two_meanings_asks_for_the_language(tmp_path):
    path = written(tmp_path, "Receipt,Date,Item\n1,14 listopada 2024,Tea\n")
    with pytest.raises(UserError, match="--language"):
        read(path)

    assert read(path, language="pl").counts.first_time.startswith("2024-11-14")
    assert read(path, language="hr").counts.first_time.startswith("2024-10-14")


def test_an_id_that_only_numbers_the_rows_is_no_receipt(tmp_path):
    text = """\
    Transaction ID,Time,Store,Item
    1,2024-03-01 08:00:05,a,Tea
    2,2024-03-01 08:00:05,a,Bun
    3,2024-03-01 08:00:05,b,Tea
    4,2024-03-01 08:03:41,a,Jam
    5,2024-03-01 08:03:41,a,Tea
    """
    path = written(tmp_path, text)

    assert read(path).counts.receipts == 3
    assert read(path, columns={"receipt": ["Transaction ID"]}).counts.receipts == 5


def test_discounts_rewards_and_notes_are_neither_items_nor_refunds(tmp_path):
    text = """\
    Receipt,Date,Item,Qty,Price
    1,2024-03-01,Pie (for Ada 0161 496 0000),1,4.00
    1,2024-03-01,Tuesday deal,1,-0.50
    2,2024-03-02,Pie,1,4.00
    2,2024-03-02,Loyalty reward,1,0
    2,2024-03-02,ring Bo on 0161 496 0001,1,0
    3,2024-03-03,Pie,-1,4.00
    """
    exports = read(written(tmp_path, text))

    assert column(exports, *SOLD) == [("1", "Pie", 1, 4), ("2", "Pie", 1, 4), ("3", "Pie", -1, 4)]
    assert "0161" not in exports.lines.collect().write_csv()


def test_prices_that_may_be_thousands_are_refused(tmp_path):
    path = written(tmp_path, "Receipt,Date,Item,Price\n1,2024-03-01,Gạo,45.000\n")
    with pytest.raises(UserError, match=r"--decimal comma if it is written 1\.000"):
        read(path)

    assert column(read(path, decimal="comma"), "price") == [45_000]


def test_an_amount_in_units_is_a_quantity(tmp_path):
    text = """\
    Receipt,Date,Item,Amount,Price
    1,2024-03-01,Eggs,3 pcs,0.40
    1,2024-03-01,Ham,0.25 kg,12.00
    """
    assert column(read(written(tmp_path, text)), "quantity", "price") == [(3, 0.4), (0.25, 12)]


@pytest.mark.parametrize(
    ("cell", "role"),
    [
        (lambda sale, _line: sale % 3 + 1, "store"),  # or a cashier
        (lambda sale, _line: sale * 7 % 23 + 1, "customer"),  # or a table
        (lambda sale, line: ["", "", 2, "", 3][(sale + 2 * line) % 5], "quantity"),
    ],
)
def test_an_unexplained_column_of_small_numbers_is_asked_about(tmp_path, cell, role):
    rows = [
        f"{500 + sale},2024-03-{13 + sale // 10} 09:{sale:02},Dish no. {(sale + line) % 7},"
        f"{cell(sale, line)}"
        for sale in range(60)
        for line in range(2)
    ]
    with pytest.raises(UserError, match=f"--column {role}=Qqq; .*--column {role}=\\.$"):
        read(written(tmp_path, "\n".join(["Www,Xxx,Zzz,Qqq", *rows])))


LAYOUTS = {
    "Zettle": (
        """\
        Date,Time,Receipt number,Name,Variant,Quantity,Price (GBP),Discount (GBP),Final price (GBP)
        2024-03-14,09:00,7,Latte,Large,2,8.00,0,8.00
        2024-03-14,09:00,7,Latte,Small,1,3.00,0,3.00
        """,
        [("7", "Latte - Large", 2, 4), ("7", "Latte - Small", 1, 3)],
    ),
    "SumUp": (
        """\
        Datum,Typ,Transaktionsnummer,Menge,Beschreibung,Preis vor Rabatt,Rabatt,Preis (brutto)
        14.03.2024 09:00,Verkauf,TA1,3,Brezel,"3,60","0,60","3,00"
        """,
        [("TA1", "Brezel", 3, 1.2)],
    ),
    "Clover": (
        """\
        Line Item Date,Order ID,Item Name,Per Unit Quantity,Item Revenue,Order Payment State
        14-Mar-2024 09:00 AM EDT,A,Ham,0.25,3.00,Paid
        14-Mar-2024 09:00 AM EDT,A,Roll,,1.00,Paid
        14-Mar-2024 09:30 AM EDT,B,Roll,,1.00,Open
        """,
        [("A", "Ham", 0.25, 12), ("A", "Roll", 1, 1)],
    ),
    "Odoo": (
        """\
        Order Ref,Date,Order Lines/Product,Order Lines/Quantity,Order Lines/Unit Price
        Shop/0001,2024-03-14 09:00:00,Lamp,2,30
        ,,Bulb,4,2.5
        """,
        [("Shop/0001", "Lamp", 2, 30), ("Shop/0001", "Bulb", 4, 2.5)],
    ),
    "WooCommerce, Advanced Order Export": (
        """\
        Order Number,Order Status,Order Date,SKU,Item Name,Quantity,Item Cost
        51,Completed,2024-03-14 09:00,CAP,Cap,2,16
        52,Failed,2024-03-14 10:00,CAP,Cap,1,16
        """,
        [("51", "CAP", 2, 16)],
    ),
    "WooCommerce, Order Export": (
        """\
        order_id,order_date,status,customer_id,item_sku,item_name,item_quantity,item_subtotal
        51,2024-03-14 09:00:00,completed,0,CAP,Cap,2,32
        """,
        [("51", "CAP", 2, 16)],
    ),
    "Square": (
        """\
        Date,Time,Item,Qty,Price Point Name,SKU,Gross Sales,Transaction ID
        2024-03-14,09:00:00,Beans,1,Sample,,$3.00,t
        2024-03-14,09:00:00,Beans,1,5 lb,,$60.00,t
        2024-03-14,09:00:00,Mug,1,Regular,,$9.00,t
        """,
        [("t", "Beans - Sample", 1, 3), ("t", "Beans - 5 lb", 1, 60), ("t", "Mug", 1, 9)],
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_tills_layout_is_read_with_no_option(tmp_path, layout):
    text, sold = LAYOUTS[layout]
    exports = read(written(tmp_path, text))

    assert (exports.files[0].layout, column(exports, *SOLD)) == (layout, sold)


def test_variants_share_a_parent(tmp_path):
    exports = read(written(tmp_path, LAYOUTS["Square"][0]))

    assert exports.parents == {"Beans - Sample": "Beans", "Beans - 5 lb": "Beans"}


def test_toasts_sales_category_is_kept_beside_the_menu_group(tmp_path):
    text = """\
    Order Id,Order Date,Menu Item,Menu Group,Sales Category,Qty,Void?
    1,3/14/24 7:00 PM,Old Faithful,House Favourites,Liquor,1,false
    """
    assert column(read(written(tmp_path, text)), "category") == ["House Favourites|Liquor"]
