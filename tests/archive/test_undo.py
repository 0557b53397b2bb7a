"""Taking an import back, and noticing one that reads stored sales in another way."""

import pytest

from checkout_rec.errors import UserError
from checkout_rec.receipts import DAY_MS, Line
from checkout_rec_trainer.archive import imports
from checkout_rec_trainer.archive.backup import restore_backup, write_backup
from checkout_rec_trainer.archive.imports import add_import, list_imports, undo_imports
from checkout_rec_trainer.archive.upkeep import consolidate
from tests.support.archive import HOUR_MS, export, history, post, stored
from tests.support.stores import NOON_MS, receipt

TEA, JAM, MILK = (
    receipt(str(day), item, customer="ada", time_ms=NOON_MS + day * DAY_MS)
    for day, item in enumerate(["tea", "jam", "milk"])
)
CAFE = [
    receipt(f"r{n}", Line("latte", n, 3.0), Line("bun", 1, 2.0), time_ms=NOON_MS + n * HOUR_MS)
    for n in range(1, 6)
]


def counted_items(shop):
    engine = shop.live_engine().engine
    return sorted(engine.items.ids)


def test_an_import_leaves_the_archive_the_histories_and_the_live_counts(shop):
    add_import(shop, export(TEA))
    wrong = add_import(shop, export(JAM, receipt("9", "salt", customer="bo")), files=["may.csv"])
    post(shop, MILK)
    assert [(each["files"], each["receipts"]) for each in list_imports(shop)] == [
        (["may.csv"], 2),
        ([], 1),
    ]

    assert undo_imports(shop, [wrong.import_id]) == (2, 0)

    assert stored(shop) == [("0", "tea"), ("2", "milk")]
    assert (history(shop, "ada"), history(shop, "bo")) == ([["milk"], ["tea"]], [])
    assert counted_items(shop) == ["milk", "tea"]
    assert len(list_imports(shop)) == 1
    assert add_import(shop, export(JAM)).new_receipts == 1


@pytest.mark.parametrize("first", [0, 1])
def test_a_receipt_stays_while_another_import_or_a_till_holds_it(sqlite_shop, first):
    shop = sqlite_shop
    ids = [add_import(shop, export(*each)).import_id for each in ([TEA, JAM], [JAM, MILK])]
    post(shop, TEA)

    undo_imports(shop, [ids[first]])
    assert {*stored(shop, "item_id")} == {("tea",), ("jam",), *[("milk",)] * (first == 0)}

    undo_imports(shop, [ids[1 - first]])
    assert stored(shop, "item_id") == [("tea",)]


def test_lines_that_completed_a_receipt_leave_with_their_import(sqlite_shop):
    add_import(sqlite_shop, export(receipt("1", "tea")))
    rest = add_import(sqlite_shop, export(receipt("1", "tea", "jam")))

    undo_imports(sqlite_shop, [rest.import_id])

    assert stored(sqlite_shop) == [("1", "tea")]


def test_an_unknown_id_undoes_nothing(sqlite_shop):
    known = add_import(sqlite_shop, export(TEA)).import_id
    with pytest.raises(UserError, match="no import 'may'"):
        undo_imports(sqlite_shop, [known, "may"])
    assert stored(sqlite_shop) == [("0", "tea")]


def test_the_next_command_finishes_an_undo_that_was_cut_short(sqlite_shop, monkeypatch):
    add_import(sqlite_shop, export(TEA))
    wrong = add_import(sqlite_shop, export(JAM))
    monkeypatch.setattr(imports, "consolidate", lambda _shop: None)
    undo_imports(sqlite_shop, [wrong.import_id])

    consolidate(sqlite_shop)

    assert (stored(sqlite_shop), history(sqlite_shop, "ada")) == ([("0", "tea")], [["tea"]])


def test_an_earlier_backup_does_not_bring_it_back(sqlite_shop, tmp_path):
    add_import(sqlite_shop, export(TEA))
    wrong = add_import(sqlite_shop, export(JAM))
    write_backup(sqlite_shop, str(tmp_path / "backup.zip"))
    undo_imports(sqlite_shop, [wrong.import_id])

    restore_backup(sqlite_shop, str(tmp_path / "backup.zip"), overwrite=True)

    assert stored(sqlite_shop) == [("0", "tea")]


def with_lines(change):
    return lambda sale: sale._replace(lines=[change(line) for line in sale.lines])


@pytest.mark.parametrize(
    ("reread", "difference"),
    [
        (with_lines(lambda line: line._replace(item_id=f"sku-{line.item_id}")), "other items"),
        (with_lines(lambda line: line._replace(price=line.price * 2)), "or prices"),
        (with_lines(lambda line: Line(f"sku-{line.item_id}", 1, 9.0)), "other lines"),
        (lambda sale: sale._replace(store_id=""), "another store or none"),
        (lambda sale: sale._replace(customer_id="table-4"), "another customer or none"),
        (lambda sale: sale._replace(store_id="High Street"), "another store"),
        (lambda sale: sale._replace(receipt_id=f"x{sale.receipt_id}"), "other receipt numbers"),
    ],
)
def test_sales_read_in_another_way_are_refused_until_the_first_is_undone(
    sqlite_shop, reread, difference
):
    first = add_import(sqlite_shop, export(*CAFE)).import_id
    before, again = stored(sqlite_shop), export(*map(reread, CAFE))

    with pytest.raises(UserError, match=f"{difference}.*imports undo {first}`"):
        add_import(sqlite_shop, again)
    assert stored(sqlite_shop) == before

    undo_imports(sqlite_shop, [first])
    assert add_import(sqlite_shop, again).new_receipts == len(CAFE)
    assert len(stored(sqlite_shop)) == len(before)


def test_another_stores_sales_are_stored(sqlite_shop):
    add_import(sqlite_shop, export(*CAFE))
    twins = [sale._replace(store_id="s2") for sale in CAFE]
    later = [sale._replace(store_id="s3", time_ms=sale.time_ms + 7_000) for sale in CAFE]

    assert add_import(sqlite_shop, export(*later)).new_receipts == len(CAFE)
    assert add_import(sqlite_shop, export(*twins), keep_both=True).new_receipts == len(CAFE)
