import asyncio

import pytest

from checkout_rec.catalogue import CatalogueItem, Listing
from checkout_rec.errors import Refusal
from checkout_rec.stores.tables import put_catalogue, read_catalogue, set_stock

pytestmark = pytest.mark.anyio


async def test_stock_edits_at_once_all_hold_and_unlisted_items_keep_their_state(store):
    await asyncio.gather(*(set_stock(store, "s1", {item: 0}) for item in "abcdef"))

    assert await set_stock(store, "s1", {"a": 3, "z": -1}) == list("bcdefz")
    assert await set_stock(store, "s2", {}) == []


async def test_a_catalogue_edit_keeps_other_fields_and_moves_a_barcode(store):
    await put_catalogue(store, [CatalogueItem(item_id="tea", name="Tea", barcodes=["1", "2"])])
    await put_catalogue(
        store, [CatalogueItem(item_id="tea", price=2), CatalogueItem(item_id="jam", barcodes=["2"])]
    )

    assert sorted(await read_catalogue(store), key=lambda item: item.item_id) == [
        Listing(item_id="jam", barcodes=["2"]),
        Listing(item_id="tea", name="Tea", price=2, barcodes=["1"]),
    ]


async def test_a_barcode_never_belongs_to_two_items(store):
    rivals = [CatalogueItem(item_id=item_id, barcodes=["1"]) for item_id in "abc"]
    with pytest.raises(Refusal, match="both 'a' and 'b'"):
        await put_catalogue(store, rivals)
    assert await read_catalogue(store) == []

    await asyncio.gather(*(put_catalogue(store, [item]) for item in rivals))
    assert sum(len(item.barcodes) for item in await read_catalogue(store)) == 1


def test_what_is_stored_of_an_item_can_be_read():
    assert Listing._fields == tuple(CatalogueItem.model_fields)
