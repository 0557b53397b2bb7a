"""What a shop says about its items, and which scanned codes mean the same item."""

from collections.abc import Iterable, Sequence
from typing import Annotated, NamedTuple

import orjson
from pydantic import Field

from checkout_rec.fields import Document, Id, Price, Text


class CatalogueItem(Document):
    """Fields that are set win over what receipts say."""

    item_id: Id
    name: Text | None = None
    category: Text | None = None
    price: Price | None = None
    image_url: Annotated[str, Field(max_length=2_000, pattern=r"^(https?://|/)")] | None = None
    barcodes: list[Id] = Field(default_factory=list, description="Other codes that mean this item")
    code_prefixes: list[Id] = Field(
        default_factory=list,
        description="How weighed goods' codes start, before the digits of price or weight",
    )


class Listing(NamedTuple):
    """A CatalogueItem as it was stored. It is not checked again, which takes six times as long."""

    item_id: str
    name: str | None = None
    category: str | None = None
    price: float | None = None
    image_url: str | None = None
    barcodes: Sequence[str] = ()
    code_prefixes: Sequence[str] = ()

    @staticmethod
    def decode(stored: bytes) -> "Listing":
        return Listing(**orjson.loads(stored))


class Aliases:
    """Maps a scanned code to its item's id."""

    def __init__(self, items: Iterable[Listing | CatalogueItem] = ()) -> None:
        self._exact: dict[str, str] = {}
        self._prefixes: dict[str, str] = {}
        own_ids = []
        for item in items:
            own_ids.append(item.item_id)
            self._exact.update(dict.fromkeys(item.barcodes, item.item_id))
            self._prefixes.update(dict.fromkeys(item.code_prefixes, item.item_id))
        self._lengths = sorted({len(prefix) for prefix in self._prefixes}, reverse=True)
        for item_id in own_ids if self._prefixes else ():
            self._exact.setdefault(item_id, item_id)  # a listed item is no other's weighed code

    def __bool__(self) -> bool:
        return bool(self._exact)

    def __call__(self, code: str) -> str:
        if code in self._exact:
            return self._exact[code]
        for length in self._lengths:
            if code[:length] in self._prefixes:
                return self._prefixes[code[:length]]
        return code
