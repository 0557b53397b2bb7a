"""What is noted of each answer, so that its outcome can be learned from and measured."""

from typing import Any

import numpy as np

from checkout_rec.kernels import also_in_kernels

RUNNERS_UP = 3  # candidates that were not shown, which tell what is bought without an offer
_NOTED = (1 + RUNNERS_UP,)  # the offer, and then those

NOTE = np.dtype(
    [
        ("keys", "<u4", _NOTED),  # the low half of each item's key; 0 for none
        ("scores", "<f4", _NOTED),
        ("is_own", "u1", _NOTED),  # the customer has bought it before
        ("chance", "<f4"),  # with which the offer was chosen
        ("cart_size", "<u2"),
        ("cart_marks", "<i8"),  # of the cart's items in the offer's category
    ]
)
NO_NOTE = bytes(NOTE.itemsize)


@also_in_kernels
def cart_mark(key: Any) -> Any:
    """Three bits that stand for an item, as in a Bloom filter."""
    return 1 << (key & 63) | 1 << (key >> 6 & 63) | 1 << (key >> 12 & 63)
