"""Makes histories and live counts anew from the archive, which is also how a shop changes store."""

from typing import NamedTuple

from checkout_rec.errors import UserError
from checkout_rec.service.attribution.progress import write_off_lost_offers
from checkout_rec.stores.connect import (
    has_sqlite_beside_redis,
    has_unmoved_sqlite,
    mark_as_on_redis,
)
from checkout_rec.stores.files import Files
from checkout_rec_trainer.archive import derived
from checkout_rec_trainer.archive.adoption import (
    Adoption,
    adopt_tables,
    delete_records,
    read_tables,
)
from checkout_rec_trainer.archive.shop import Shop, open_shop
from checkout_rec_trainer.archive.upkeep import Consolidation, consolidate


class Rebuilt(NamedTuple):
    consolidation: Consolidation
    move: Adoption | None
    is_new_store: bool  # beside models that another store's secret was used for


def rebuild(shop: Shop, *, from_sqlite: bool = False) -> Rebuilt:
    """A Redis that has never archived takes over the home's SQLite store without being told."""
    can_move = has_sqlite_beside_redis(shop.settings)
    if from_sqlite and not can_move:
        raise UserError(
            f"A move needs Redis, and a SQLite store in {shop.settings.home}. "
            "Set CHECKOUT_REC_REDIS_URL and CHECKOUT_REC_HOME."
        )
    with shop.writing():
        is_new_store = not derived.has_archived(shop)
        if from_sqlite or (is_new_store and has_unmoved_sqlite(shop.settings)):
            mark_as_on_redis(shop.settings, is_on=False)
            with open_shop(shop.settings.model_copy(update={"redis_url": None}), "leave") as old:
                move = _move(old, shop, is_first=is_new_store)
            mark_as_on_redis(shop.settings)
        else:
            move = None
            derived.forget_progress(shop)
        shop.run(write_off_lost_offers(shop.store, shop.settings))
        is_blank = not move and shop.store.has_started_afresh and bool(shop.models.versions())
        return Rebuilt(consolidate(shop), move, is_blank)


def _move(old: Shop, shop: Shop, *, is_first: bool) -> Adoption:
    if derived.has_archived(old) and not Files(old.settings.archive_location).names("receipts/"):
        raise UserError(
            f"The shop's receipts are not in {old.archive.location}, and `rebuild` moves only the "
            "store. To move the archive and the models too, run `checkout-rec backup` with the old "
            "settings, then `checkout-rec restore` with the new ones and a new CHECKOUT_REC_HOME."
        )
    old.read_archive()
    # Afterwards the offers' files are the new store's to change.
    if is_first or old.secret != shop.secret:
        old.run(write_off_lost_offers(old.store, old.settings))
        old.attribute()
    (log, *_), positions, _ = old.read_posted()
    tables = old.run(read_tables(old.store))
    # A Redis that got its tables from beside the archive has the progress from before that run.
    is_its_copy = is_first and old.secret == shop.secret
    adoption = adopt_tables(shop, tables, log, takes_experiments=is_its_copy)
    shop.absorb([log])
    # Erasures will no longer reach the old store, so nothing about customers stays in it.
    derived.forget_progress(old)
    old.run(delete_records(old.store))
    old.run(old.store.trim("receipts", positions))
    old.run(old.store.trim("offers", old.run(old.store.end("offers"))))
    old.run(old.store.scrub())
    return adoption
