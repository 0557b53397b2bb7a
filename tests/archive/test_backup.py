import json
import shutil
from zipfile import ZipFile

import numpy as np
import pytest

from checkout_rec.catalogue import CatalogueItem
from checkout_rec.errors import UserError
from checkout_rec.service.attribution import runs
from checkout_rec.service.experiments.definitions import start_experiment
from checkout_rec.service.experiments.report import report_experiment
from checkout_rec.service.keys import create_key, list_keys, revoke_key
from checkout_rec.service.rule_edits import read_rules
from checkout_rec.service.sync.starts import appraiser_for
from checkout_rec.settings import Settings
from checkout_rec.stores import table_names as tables
from checkout_rec.stores.catalogue import put_catalogue, read_catalogue
from checkout_rec.stores.stock import set_stock
from checkout_rec_trainer.archive.backup import restore_backup, write_backup
from checkout_rec_trainer.archive.imports import add_import
from checkout_rec_trainer.archive.rebuilding import rebuild
from checkout_rec_trainer.archive.shop import open_shop
from checkout_rec_trainer.archive.upkeep import consolidate
from tests.support.archive import erase, export, files_holding, history, post, stored
from tests.support.offers import Till
from tests.support.stores import receipt

ERASED = receipt("1-card-4711", "tea", customer="card-4711")


async def sell_in_an_experiment(shop):
    await start_experiment(shop.store, shop.settings, "test", {"blend": 100})
    till = await Till.at(shop.store, shop.settings)
    async with till.activity.running():
        await till.ask("3", "milk")
        await till.pay("3", "milk", customer="bob")


def furnish(shop):
    store = shop.store
    add_import(shop, export(ERASED, receipt("2", "jam", customer="ada")))
    shop.run(sell_in_an_experiment(shop))
    erase(shop, "card-4711")
    shop.run(create_key(store, "till", name="front", store_id="s1"))
    shop.run(store.put(tables.RULES, {"current": b'{"blocked_items":["salt"]}'}))
    shop.run(set_stock(store, {"s1": {"rice": 0}}))
    shop.run(put_catalogue(store, [CatalogueItem(item_id="tea", name="Tea")]))
    shop.models.use(shop.models.publish({}, {"p": np.arange(3)}), hold=True)


def contents(shop):
    store, current = shop.store, shop.models.current()
    report = shop.run(
        report_experiment(store, shop.settings, appraiser_for(store, shop.settings), "test")
    )
    return {
        "lines": stored(shop, "receipt_id", "customer_id", "item_id"),
        "secret": shop.secret,
        "keys": shop.run(list_keys(store)),
        "rules": shop.run(read_rules(store))[0],
        "stock": shop.run(store.entry(tables.STOCK, "s1")).value,
        "catalogue": shop.run(read_catalogue(store)),
        "model": (current, shop.models.load(current.version)[1]["p"].tolist()),
        "outcomes": [report["arms"]["blend"][count] for count in ("receipts", "taken")],
    }


@pytest.fixture(scope="module")
def backup(tmp_path_factory):
    """A backup file, and the contents of the shop that it was made from."""
    folder = tmp_path_factory.mktemp("backup")
    with open_shop(Settings(home=folder / "home")) as shop, pytest.MonkeyPatch.context() as patch:
        patch.setattr(runs, "GRACE_MS", 0)
        furnish(shop)
        assert write_backup(shop, str(folder / "shop.zip"))[:2] == (3, 1)
        return folder / "shop.zip", contents(shop)


def test_no_backup_is_made_of_an_empty_shop_or_in_a_folder_that_is_not_there(shop, tmp_path):
    with pytest.raises(UserError, match="no receipts or models"):
        write_backup(shop, str(tmp_path / "shop.zip"))
    furnish(shop)
    with pytest.raises(UserError, match="no folder"):
        write_backup(shop, str(tmp_path / "unmounted" / "shop.zip"))
    assert not list(tmp_path.rglob("shop.zip"))


def test_rebuild_goes_on_without_lost_offers_where_archive_refuses(shop):
    furnish(shop)
    consolidate(shop)
    shutil.rmtree(f"{shop.settings.archive_location}/activity")

    with pytest.raises(UserError, match="rebuild"):
        consolidate(shop)
    assert rebuild(shop).consolidation.archive_lines == consolidate(shop).archive_lines == 3


def test_a_backup_fills_an_empty_home_on_either_store(shop, backup):
    path, expected = backup
    assert expected["outcomes"] == [1, 1]
    assert path.stat().st_mode & 0o077 == 0
    assert restore_backup(shop, str(path))[:4] == (3, 0, 0, 1)
    assert restore_backup(shop, str(path))[:4] == (0, 3, 0, 0)
    assert add_import(shop, export(ERASED)).new_receipts == 0
    assert contents(shop) == expected
    assert [history(shop, name) for name in ("ada", "bob", "card-4711")] == [
        [["jam"]],
        [["milk"]],
        [],
    ]


def test_a_restore_undoes_nothing_that_came_after_the_backup(shop, folders, tmp_path):
    furnish(shop)
    add_import(shop, export(receipt("5", "rice", customer="card-0815")))
    write_backup(shop, str(tmp_path / "shop.zip"))
    post(shop, receipt("4", "salt", customer="cy"))
    erase(shop, "card-0815")
    shop.run(revoke_key(shop.store, "front"))
    shop.run(shop.store.put(tables.RULES, {"current": b'{"blocked_items":["jam"]}'}))
    latest = contents(shop)
    latest["rules"].blocked_items.append("salt")

    with open_shop(shop.settings) as command:
        assert restore_backup(command, str(tmp_path / "shop.zip")).adoption.kept_tables == ["rules"]
    assert contents(shop) == latest
    with open_shop(shop.settings) as command:
        restore_backup(command, str(tmp_path / "shop.zip"), overwrite=True)
    assert contents(shop) | {"rules": latest["rules"]} == latest
    assert contents(shop)["rules"].blocked_items == ["salt", "jam"]
    assert history(shop, "card-0815") == []
    assert not files_holding("card-0815", *folders)


def test_what_a_new_installation_took_before_the_restore_holds(sqlite_shop, backup):
    post(sqlite_shop, receipt("4", "salt", customer="bob", time_ms=ERASED.time_ms + 1))
    erase(sqlite_shop, "ada")
    erase(sqlite_shop, "a stranger")
    assert restore_backup(sqlite_shop, str(backup[0])).adoption.unmatched_erasures == 1
    assert history(sqlite_shop, "bob") == [["salt"], ["milk"]]
    assert history(sqlite_shop, "ada") == []
    assert ("ada",) not in stored(sqlite_shop, "customer_id")


def test_a_lost_archive_comes_back_beside_the_store_that_survived(sqlite_settings, tmp_path):
    with open_shop(sqlite_settings) as shop:
        add_import(shop, export(receipt("1")))
        write_backup(shop, str(tmp_path / "shop.zip"))
        post(shop, receipt("2"))
    shutil.rmtree(sqlite_settings.archive_location)
    with open_shop(sqlite_settings) as shop:
        restore_backup(shop, str(tmp_path / "shop.zip"))
        assert stored(shop) == [("1", "tea"), ("2", "tea")]


def test_a_damaged_backup_changes_nothing(sqlite_shop, backup, tmp_path):
    data, path = backup[0].read_bytes(), tmp_path / "bad.zip"
    with ZipFile(backup[0]) as zipped:
        members = {info.filename: zipped.read(info) for info in zipped.infolist()}
    inside = [data.index(member) + len(member) // 2 for member in members.values()]
    flipped = [data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :] for at in inside]
    for damaged in [b"", b"receipt_id,time\n", data[:-30], data[100:], *flipped]:
        path.write_bytes(damaged)
        with pytest.raises(UserError, match="damaged"):
            restore_backup(sqlite_shop, str(path))
    with ZipFile(path, "w") as zipped:
        zipped.writestr("backup.json", json.dumps({"format": 99}))
    with pytest.raises(UserError, match="Upgrade"):
        restore_backup(sqlite_shop, str(path))
    with pytest.raises(UserError, match="no file"):
        restore_backup(sqlite_shop, str(tmp_path / "absent.zip"))
    assert (stored(sqlite_shop), sqlite_shop.models.versions()) == ([], [])


def test_rebuild_moves_a_shop_from_sqlite_to_redis(sqlite_shop, redis_settings):
    furnish(sqlite_shop)
    expected = contents(sqlite_shop)
    with open_shop(redis_settings) as shop:
        with pytest.raises(UserError, match="checkout-rec rebuild"):
            consolidate(shop)
        assert rebuild(shop).move
        assert contents(shop) == expected
        assert history(shop, "bob") == [["milk"]]
        assert sqlite_shop.run(sqlite_shop.store.customers()) == []

        shop.run(revoke_key(shop.store, "front"))
        post(sqlite_shop, receipt("4", "salt", customer="cy"))  # a till that was switched late
        assert not rebuild(shop).move
        assert rebuild(shop, from_sqlite=True).move
        assert history(shop, "cy") == [["salt"]]
        assert shop.run(list_keys(shop.store)) == []
        assert contents(shop)["outcomes"] == [1, 1]
