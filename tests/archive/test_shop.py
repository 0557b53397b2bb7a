import orjson
import pytest

from checkout_rec.catalogue import Aliases, CatalogueItem
from checkout_rec.engine.history.record import basket_of, parts_of, with_basket
from checkout_rec.errors import UserError
from checkout_rec.ids import text_key
from checkout_rec.receipts import DAY_MS, Line, Receipt
from checkout_rec.stores.catalogue import put_catalogue
from checkout_rec.stores.table_names import LIVE
from checkout_rec_trainer.archive import derived, parts
from checkout_rec_trainer.archive.backup import restore_backup, write_backup
from checkout_rec_trainer.archive.imports import add_import
from checkout_rec_trainer.archive.rebuilding import rebuild
from checkout_rec_trainer.archive.shop import open_shop
from checkout_rec_trainer.archive.upkeep import consolidate
from checkout_rec_trainer.lines import RECEIPT
from checkout_rec_trainer.simulator.shop import simulate
from tests.support.archive import erase, export, files_holding, history, logged, post, stored
from tests.support.stores import NOON_MS, receipt

FIRST = receipt("1", "tea", customer="ada")
SECOND = receipt("2", "jam", "milk", customer="ada", time_ms=NOON_MS + DAY_MS)


def snapshot(shop):
    return orjson.loads(shop.run(shop.store.entry(LIVE, "snapshot")).value)


def test_imported_and_posted_receipts_count_once_and_reach_the_history(shop):
    post(shop, FIRST)
    assert add_import(shop, export(FIRST, SECOND))[1:4] == (1, 1, 0)
    assert add_import(shop, export(SECOND), export(FIRST))[1:4] == (0, 2, 0)
    origin = snapshot(shop)["origin"]

    post(shop, SECOND._replace(lines=[Line("rice")]), receipt("3", "salt"))
    expected = [("1", "tea"), ("2", "rice"), ("3", "salt")]
    assert stored(shop) == expected
    assert logged(shop)

    consolidate(shop)
    assert stored(shop) == expected
    assert history(shop, "ada") == [["rice"], ["tea"]]
    assert not logged(shop)
    assert snapshot(shop)["origin"] != origin


def test_a_receipt_posted_during_an_import_stays_in_the_log_and_the_history(shop, monkeypatch):
    histories_of = derived.histories_of

    def after_a_checkout(*arguments):
        post(shop, SECOND)
        basket = basket_of(SECOND, Aliases())
        change = {shop.customer_key("ada"): lambda old: with_basket(old, basket)}
        shop.run(shop.store.change_records(change))
        return histories_of(*arguments)

    post(shop, FIRST)
    monkeypatch.setattr(derived, "histories_of", after_a_checkout)
    consolidate(shop)

    assert history(shop, "ada") == [["jam", "milk"], ["tea"]]
    assert logged(shop) == ["2"]
    unseen, _ = shop.run(shop.store.read("receipts", snapshot(shop)["positions"], limit=100))
    assert list(map(Receipt.decode, unseen)) == [SECOND]


def test_imported_records_equal_those_of_the_same_receipts_posted(sqlite_shop):
    lines = simulate(customers=4, days=330, return_share=0.05).lines.drop_nulls("customer_id")
    catalogue = [CatalogueItem(item_id="milk", barcodes=["whole-milk"], code_prefixes=["b"])]
    sqlite_shop.run(put_catalogue(sqlite_shop.store, catalogue))
    add_import(sqlite_shop, lines.lazy())

    records = {}
    for (time, store, number, lane, customer), rows in lines.group_by(*RECEIPT, "customer_id"):
        bought = map(Line._make, rows.select(Line._fields).rows())
        sale = receipt(
            number, *bought, store=store, lane=lane, time_ms=round(time.timestamp() * 1000)
        )
        records[customer] = with_basket(records.get(customer), basket_of(sale, Aliases(catalogue)))
    assert any(len(parts_of(record).older) for record in records.values())
    for customer, record in records.items():
        built = parts_of(
            sqlite_shop.run(sqlite_shop.store.record(sqlite_shop.customer_key(customer)))
        )
        expected = parts_of(record)
        assert built.header == expected.header
        assert built.baskets.tolist() == expected.baskets.tolist()
        assert built.lines["key"].tolist() == expected.lines["key"].tolist()
        assert built.lines["quantity"] == pytest.approx(expected.lines["quantity"])
        assert sorted(built.older["key"]) == sorted(expected.older["key"])


def test_new_barcodes_reach_old_histories(sqlite_shop):
    add_import(sqlite_shop, export(receipt("1", "4001", customer="ada")))
    item = CatalogueItem(item_id="tea", barcodes=["4001"])
    sqlite_shop.run(put_catalogue(sqlite_shop.store, [item]))
    consolidate(sqlite_shop)
    assert history(sqlite_shop, "ada") == [["tea"]]


def test_a_writer_reads_the_sales_once(sqlite_shop):
    post(sqlite_shop, FIRST)
    with sqlite_shop.writing():
        consolidate(sqlite_shop)
        assert sqlite_shop.sales() is sqlite_shop.sales()
    post(sqlite_shop, SECOND)
    assert len(sqlite_shop.sales()) == 2


def test_small_parts_are_joined_under_a_reader(sqlite_shop, monkeypatch):
    monkeypatch.setattr(parts, "MAX_SMALL_PARTS", 1)
    add_import(sqlite_shop, export(FIRST))
    add_import(sqlite_shop, export(SECOND))
    with open_shop(sqlite_shop.settings) as reader:
        lines = reader.lines()
        consolidate(sqlite_shop)
        assert len(list(sqlite_shop.settings.home.rglob("parts/*"))) == 1
        assert len(lines.collect()) == len(stored(sqlite_shop)) == 3


@pytest.mark.parametrize(
    ("pattern", "change", "message"),
    [
        ("parts/*", lambda data: data[:40] + b"?" + data[41:], "is damaged"),
        ("parts/*", None, "is missing"),
        ("manifest.json", lambda data: data[:-9], "is damaged"),
        ("manifest.json", lambda data: data.replace(b'"format": ', b'"format": 9'), "Upgrade"),
        ("manifest.json", None, "lost its manifest"),
    ],
)
def test_a_damaged_archive_is_refused_and_the_log_is_kept(sqlite_shop, pattern, change, message):
    add_import(sqlite_shop, export(FIRST))
    post(sqlite_shop, SECOND)
    (path,) = sqlite_shop.settings.home.glob(f"archive/receipts/{pattern}")
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    with pytest.raises(UserError, match=message), open_shop(sqlite_shop.settings) as shop:
        consolidate(shop)
    assert logged(sqlite_shop) == ["2"]


def test_the_log_is_not_moved_into_another_archive(sqlite_shop, tmp_path):
    add_import(sqlite_shop, export(FIRST))
    mistaken = sqlite_shop.settings.model_copy(update={"archive": str(tmp_path / "other")})
    with pytest.raises(UserError, match="CHECKOUT_REC_ARCHIVE"), open_shop(mistaken) as shop:
        consolidate(shop)

    assert not [path for path in tmp_path.glob("other/**") if path.is_file()]  # nor is the secret


@pytest.mark.parametrize("name", ["Green tea", None])
def test_an_item_whose_every_sale_was_returned_keeps_its_id(sqlite_shop, name):
    bought = FIRST._replace(lines=[*FIRST.lines, Line("4711", 1, name=name)])
    add_import(sqlite_shop, export(bought, SECOND._replace(lines=[Line("4711", -1, name=name)])))

    engine = sqlite_shop.live_engine().engine

    assert "4711" not in sqlite_shop.sales().item_ids
    assert engine.item_id_of(text_key("4711")) == "4711"
    assert not engine.is_sellable("", "4711", SECOND.time_ms)


def test_a_move_to_redis_and_a_new_archive_names_the_way_that_works(
    sqlite_shop, redis_settings, bucket, tmp_path
):
    add_import(sqlite_shop, export(FIRST))
    moved = redis_settings.model_copy(update={"archive": bucket, "home": sqlite_shop.settings.home})
    with pytest.raises(UserError, match=r"backup.*restore"), open_shop(moved, "restore") as shop:
        rebuild(shop)

    write_backup(sqlite_shop, file := str(tmp_path / "shop.zip"))
    with open_shop(moved.model_copy(update={"home": tmp_path / "new"}), "restore") as shop:
        restore_backup(shop, file, overwrite=False)
        assert stored(shop, "item_id") == stored(sqlite_shop, "item_id") != []
        assert shop.secret == sqlite_shop.secret


def test_machines_share_an_archive_in_s3_and_keep_no_copy(redis_settings, bucket, tmp_path):
    shared = redis_settings.model_copy(update={"archive": bucket, "models": f"{bucket}/models"})
    with (
        open_shop(shared) as one,
        open_shop(shared.model_copy(update={"home": tmp_path / "b"})) as two,
    ):
        add_import(one, export(FIRST._replace(customer_id="card-4711")))
        post(two, SECOND)
        erase(two, "card-4711")
        consolidate(two)
        assert stored(one, "customer_id") == [("ada",), ("ada",), (None,)]
        assert not files_holding("card-4711", tmp_path)
