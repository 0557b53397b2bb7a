import tracemalloc

import pytest

from checkout_rec.catalogue import Aliases, Listing
from checkout_rec.receipts import Line, Receipt
from checkout_rec.stores.catalogue import _new_values

CODES = [str(5_000_000 + number) for number in range(2_000)]


@pytest.mark.parametrize(
    "hold",
    [
        lambda: Aliases(Listing(f"item-{code}", barcodes=[code]) for code in CODES),
        lambda: _new_values({}, {code: {"item_id": code} for code in CODES}, {}),
        lambda: [Receipt(code, "", None, "", 0, 0, [Line(code)]).encode() for code in CODES],
    ],
    ids=["barcodes", "entries", "receipts"],
)
def test_a_short_value_holds_little_memory(hold):
    tracemalloc.start()
    try:
        held = hold()
        size, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert held
    assert size < 500 * len(CODES)
