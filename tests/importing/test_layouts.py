"""Synthetic receipts under the headers that tills and public data sets use."""

import pytest

from checkout_rec.errors import UserError
from tests.support.exports import column, read, written

SOLD = ("receipt_id", "customer_id", "item_id", "quantity", "price")


def test_square(tmp_path):
    text = """\
    Date,Time,Time Zone,Category,Item,Qty,Price Point Name,SKU,Gross Sales,Transaction ID,Notes,Event Type,Location,Customer ID,Customer Name
    2024-07-02,09:30:00,Eastern Time (US & Canada),None,Scone,2.0,Regular,"",$7.00,T1,"no jam,
    no cream",Payment,Quay,", C7, C8",Ada Quill
    2024-07-02,09:30:00,Eastern Time (US & Canada),Drinks,Mocha (Voided),1.0,,"",$0.00,T1,,Payment,Quay,", C7, C8",Ada Quill
    2024-07-03,10:00:00,Eastern Time (US & Canada),Drinks,Mocha,-1.0,,M1,-$4.25,T2,,Refund,Quay,", ",
    """  # noqa: E501
    exports = read(written(tmp_path, text))

    assert column(exports, *SOLD) == [("T1", "C7", "Scone", 2, 3.5), ("T2", None, "M1", -1, 4.25)]
    assert column(exports, "category") == [None, "Drinks"]
    assert exports.counts.first_time == "2024-07-02T09:30:00-04:00"
    assert (exports.counts.receipts, exports.counts.refund_lines) == (1, 1)
    assert list(exports.findings.skipped_at["voided or cancelled"].values()) == [[4]]


def test_shopify_fills_an_orders_first_line_only(tmp_path):
    text = """\
    Name,Email,Financial Status,Created at,Lineitem quantity,Lineitem name,Lineitem price,Lineitem sku,Billing Name,Cancelled at,Location
    #1,a@example.com,paid,2024-03-01 10:00:00 +0100,1,Mug,9.00,MUG,Ada Quill,,Quay
    #1,,,,2,Tee - M,15.00,,,,
    #2,b@example.com,paid,2024-03-02 10:00:00 +0100,1,Mug,9.00,MUG,Bo Reed,2024-03-02 11:00:00 +0100,
    #2,b@example.com,,2024-03-02 10:00:00 +0100,1,Cap,5.00,CAP,,,
    #3,,refunded,2024-03-03 10:00:00 +0100,1,Mug,9.00,MUG,,,
    #3,,,2024-03-03 10:00:00 +0100,1,Cap,5.00,CAP,,,
    """  # noqa: E501
    exports = read(written(tmp_path, text))

    assert column(exports, *SOLD) == [
        ("#1", "a@example.com", "MUG", 1, 9),
        ("#1", "a@example.com", "Tee - M", 2, 15),
        ("#3", None, "MUG", -1, 9),
        ("#3", None, "CAP", -1, 5),
    ]
    assert column(exports, "store_id") == ["Quay", "Quay", "", ""]


def test_toast_puts_the_month_first(tmp_path):
    text = """\
    Location,Order Id,Order #,Order Date,Check Id,Item Id,Menu Item,Menu Group,Gross Price,Qty,Void?,Tab Name
    Quay,900000000000000011,1,3/4/24 5:17 PM,900000000000000012,77,Burger,Mains,24.00,2,false,Ada
    Quay,900000000000000011,1,3/4/24 5:17 PM,900000000000000012,78,Fries,Sides,4.00,1,true,Ada
    """  # noqa: E501
    exports = read(written(tmp_path, text))

    assert column(exports, *SOLD) == [("900000000000000012", None, "77", 2, 12)]
    assert exports.counts.first_time == "2024-03-04T17:17:00+00:00"


def test_loyverse(tmp_path):
    text = """\
    Date,Receipt number,Receipt type,SKU,Item,Quantity,Gross sales,Store,Customer name,Customer contacts,Status
    21/04/2024 10:00,1-3,Refund,10001,Tea,-1.000,-2.00,Quay,,,Cancelled
    20/04/2024 11:00,1-2,Refund,10001,Tea,-1.000,-2.00,Quay,,,Closed
    20/04/2024 10:00,1-1,Sale,10001,Tea,1.000,2.00,Quay,Ada Quill,"a@example.com, 0123",Closed
    """  # noqa: E501
    assert column(read(written(tmp_path, text)), *SOLD) == [
        ("1-2", None, "10001", -1, 2),
        ("1-1", "a@example.com", "10001", 1, 2),
    ]


def test_lightspeed_has_rows_for_sales_and_payments_too(tmp_path):
    text = """\
    Date,Receipt Number,Line Type,Customer Code,Quantity,Total,Details,Register,Status,Sku
    2024-04-20 10:00:00,7,Sale,WALKIN,2,8.00,2 X Soap,Main,CLOSED,
    2024-04-20 10:00:00,7,Sale Line,,2,8.00,Soap,,,S1
    2024-04-20 10:00:00,7,Payment,,,,Cash,,,
    2024-04-20 10:05:00,8,Sale,ada-1,1,4.00,1 X Soap,Main,VOIDED,
    2024-04-20 10:05:00,8,Sale Line,,1,4.00,Soap,,,S1
    2024-04-20 10:09:00,9,Sale,ada-1,1,4.00,1 X Soap,Main,CLOSED,
    2024-04-20 10:09:00,9,Sale Line,,1,4.00,Soap,,,S1
    """
    exports = read(written(tmp_path, text))

    assert column(exports, *SOLD) == [("7", None, "S1", 2, 4), ("9", "ada-1", "S1", 1, 4)]


@pytest.mark.parametrize(
    "text",
    [
        "InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID,Country\n"
        "5,A1,Tea,2,1/31/2024 8:26,1.5,42.0,Wales",
        "household_id,store_id,basket_id,product_id,quantity,sales_value,transaction_timestamp\n"
        "42,1,5,A1,2,3,2024-01-31 08:26:00",
        "Row ID,Order ID,Order Date,Ship Date,Customer ID,Customer Name,Product ID,Sales,Quantity\n"
        "1,5,1/31/2024,2/2/2024,42,Ada Quill,A1,3,2",
        "Bon-Nr.;Datum;Uhrzeit;Pos;Kundennummer;Artikelnummer;Bezeichnung;Menge;Preis (€)\n"
        "5;31.01.2024;08:26;1;42;A1;Tee;2;1,50",
        "N° ticket;Date;Heure;Code client;Code article;Libellé;Qté;Prix unitaire\n"
        "5;31/01/2024;8h26;42;A1;Thé;2;1,50 €",
        "Nº Ticket,Fecha,Cliente,Código de producto,Cantidad,Importe\n5,31/01/2024,42,A1,2,3",
        "伝票番号,日時,会員番号,商品コード,数量,単価\n5,2024年1月31日 08:26,42,A1,2,1.5",
        "Receipt,Date,Customer,Item,Description,Qty,price_usd\n5,31 Jan 2024,42,A1,Tea,2,1.5",
        "ID,Date,Description,Qty,Retail,Total,Customer ID,SKU\n5,2024-01-31,Tea,2,$1.50,$3,42,A1",
    ],
)
def test_usual_headers_need_no_options(tmp_path, text):
    exports = read(written(tmp_path, text))

    assert column(exports, *SOLD) == [("5", "42", "A1", 2, 1.5)]
    assert exports.counts.first_time.startswith("2024-01-31")


def test_ta_fengs_amount_is_a_quantity(tmp_path):
    text = """\
    TRANSACTION_DT,CUSTOMER_ID,AGE_GROUP,PRODUCT_SUBCLASS,PRODUCT_ID,AMOUNT,ASSET,SALES_PRICE
    11/2/2000,00000007,A,100101,0000000000017,2,20,30
    """
    exports = read(written(tmp_path, text))

    assert column(exports, *SOLD[1:], "category") == [
        ("00000007", "0000000000017", 2, 15, "100101")
    ]
    assert exports.counts.first_time.startswith("2000-11-02")


def test_a_list_of_payments_is_not_taken_for_items(tmp_path):
    text = 'Date,Transaction ID,Total Collected,Description\n2024-01-31,T1,$9,"2 x Tea, Scone"'

    with pytest.raises(UserError, match="Export Item Details"):
        read(written(tmp_path, text))


def test_a_refusal_lists_the_headers_and_the_option_that_then_works(tmp_path):
    path = written(tmp_path, "Day report\nWhen;Clock;Slip;Ware\n2024-01-31;0931;7;Tea\n")
    with pytest.raises(UserError, match=r"--column receipt=Clock.*--column receipt=Slip"):
        read(path)
    with pytest.raises(UserError, match=r"--column time=HEADER.*'Slip', 'Ware'"):
        read(written(tmp_path, "Slip;Ware\n7;Tea\n", "undated.csv"))
    with pytest.raises(UserError, match="no column 'Wares'"):
        read(path, columns={"item": ["Wares"]})

    named = {"time": ["when", "Clock"], "receipt": ["When", "Slip"], "item": ["Ware"]}
    exports = read(path, columns=named)

    assert column(exports, "receipt_id", "item_id") == [("2024-01-31-7", "Tea")]
    assert exports.counts.first_time == "2024-01-31T09:31:00+00:00"
    assert exports.files[0].columns["time"] == "When + Clock"


@pytest.mark.parametrize("header", ["Customer", "Customer Name", "Name"])
def test_a_persons_name_is_never_read(tmp_path, header):
    text = f"Order,Date,{header},SKU\n1,2024-01-31,Ada Quill,A\n1,2024-01-31,Ada Quill,B\n"

    assert "Ada" not in read(written(tmp_path, text)).lines.collect().write_csv()


def test_a_bare_name_that_goes_with_the_item_is_the_items(tmp_path):
    text = "Order,Date,Name,SKU\n1,2024-01-31,Tea,A\n1,2024-01-31,Jam,B\n"

    assert column(read(written(tmp_path, text)), "name") == ["Tea", "Jam"]


def test_an_email_address_is_the_id_only_where_there_is_no_other(tmp_path):
    text = "Order,Date,Item,Email,Customer ID\n1,2024-01-31,Tea,a@example.com,"

    assert column(read(written(tmp_path, text)), "customer_id") == ["a@example.com"]
    assert column(read(written(tmp_path, text + "7")), "customer_id") == ["7"]


@pytest.mark.parametrize(
    ("header", "costs"), [("Unit cost", [3, None, 3]), ("COGS", [1.5, None, 1.5])]
)
def test_a_cost_is_kept_per_unit_and_zero_means_not_entered(tmp_path, header, costs):
    text = f"""\
    Receipt,Date,Item,Qty,Price,{header}
    1,2024-03-01,tea,2,4,3
    1,2024-03-01,jam,1,4,0
    2,2024-03-02,tea,-2,4,-3
    """
    assert column(read(written(tmp_path, text)), "cost") == costs
