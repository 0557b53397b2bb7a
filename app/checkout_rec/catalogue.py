"""What a shop says about its items, and which scanned codes mean the same item."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, NamedTuple

import orjson
from pydantic import Field

from checkout_rec import limits
from checkout_rec.compact_json import compact_json
from checkout_rec.fields import Document, Id, Price, Text

_EXACT_WORDINGS = 50
_SHARDS = 32  # one dict of every code would hold up tills each time it grows
_NO_DIGITS = str.maketrans("", "", "0123456789")


class CatalogueItem(Document):
    """Fields that are set win over what receipts say."""

    item_id: Id
    name: Text | None = None
    category: Text | None = None
    price: Price | None = None
    cost: Price | None = Field(default=None, description="Per unit; 0 means not entered")
    parent_id: Id | None = Field(default=None, description="Shared by the sizes of one product")
    active: bool = Field(default=True, description="False for a draft or an archived product")
    image_url: Annotated[str, Field(max_length=2_000, pattern=r"^(https?://|/)")] | None = None
    barcodes: list[Id] = Field(default_factory=list, description="Other codes that mean this item")
    code_prefixes: list[Id] = Field(
        default_factory=list,
        description="How weighed goods' codes start, before the digits of price or weight",
    )
    age_restricted: bool = Field(
        default=False, description="Blocks the item until the rules exempt it; false does not"
    )


class Listing(NamedTuple):
    """A CatalogueItem as it was stored. It is not checked again, which takes six times as long."""

    item_id: str
    name: str | None = None
    category: str | None = None
    price: float | None = None
    cost: float | None = None
    parent_id: str | None = None
    active: bool = True
    image_url: str | None = None
    barcodes: Sequence[str] = ()
    code_prefixes: Sequence[str] = ()
    other_names: Sequence[str] = ()  # that the catalogue gave it before
    other_categories: Sequence[str] = ()
    is_withdrawn: bool = False  # the import that listed it has been undone

    @staticmethod
    def decode(stored: bytes) -> Listing:
        return Listing(**orjson.loads(stored))


def with_wording(wordings: list[str], text: str | None) -> list[str]:
    """An item's earlier names or categories, with one more if it says anything new.

    Some tills put the weight in the name, so in a long list other digits are nothing new.
    """
    if not text or text in wordings or len(wordings) >= limits.WORDINGS:
        return wordings
    if len(wordings) >= _EXACT_WORDINGS:
        words = text.translate(_NO_DIGITS)
        if any(other.translate(_NO_DIGITS) == words for other in wordings):
            return wordings
    return [*wordings, text]


class Aliases:
    """Maps a scanned code to its item's id."""

    def __init__(self, items: Iterable[Listing] = ()) -> None:
        self._exact: list[dict[str, str]] = [{} for _ in range(_SHARDS)]
        self._prefixes: dict[str, str] = {}
        self._lengths: list[int] = []  # of the prefixes, longest first
        # Every listed item's codes, as JSON, which the garbage collector need not walk.
        self._listed: list[dict[str, bytes]] = [{} for _ in range(_SHARDS)]
        self._has_codes = False
        self.update(items)

    def __bool__(self) -> bool:
        return self._has_codes

    def __call__(self, code: str) -> str:
        shard = hash(code) % _SHARDS
        if code in self._exact[shard]:
            return self._exact[shard][code]
        for length in self._lengths:
            # A listed item is no other's weighed code.
            if code[:length] in self._prefixes and code not in self._listed[shard]:
                return self._prefixes[code[:length]]
        return code

    def owners(self, barcodes: Iterable[str]) -> list[str]:
        """The id of the item that has each, or ""."""
        return [self._exact[hash(code) % _SHARDS].get(code, "") for code in barcodes]

    def maybe_weighed(self, sorted_codes: Sequence[str]) -> Iterator[str]:
        """At least those that start with a prefix, found without reading a long list whole."""
        if len(sorted_codes) <= len(self._prefixes):
            yield from sorted_codes
            return
        for prefix in self._prefixes:
            start = bisect_left(sorted_codes, prefix)
            yield from sorted_codes[start : bisect_left(sorted_codes, prefix + "\U0010ffff", start)]

    def update(self, items: Iterable[Listing]) -> ChangedCodes:
        changed = ChangedCodes([], [])
        for item in items:
            listed = self._listed[hash(item.item_id) % _SHARDS]
            has_codes = item.barcodes or item.code_prefixes
            codes = compact_json((item.barcodes, item.code_prefixes)) if has_codes else b""
            old, listed[item.item_id] = listed.get(item.item_id, b""), codes
            if codes == old:
                continue
            barcodes, prefixes = orjson.loads(old) if old else ((), ())
            for code in item.barcodes:
                if _claim(self._exact[hash(code) % _SHARDS], code, item.item_id):
                    changed.barcodes.append(code)
            for code in item.code_prefixes:
                if _claim(self._prefixes, code, item.item_id):
                    changed.prefixes.append(code)
            for code in barcodes and set(barcodes).difference(item.barcodes):
                if _give_up(self._exact[hash(code) % _SHARDS], code, item.item_id):
                    changed.barcodes.append(code)
            for code in prefixes and set(prefixes).difference(item.code_prefixes):
                if _give_up(self._prefixes, code, item.item_id):
                    changed.prefixes.append(code)
        if changed.prefixes:
            self._lengths = sorted(set(map(len, self._prefixes)), reverse=True)
        self._has_codes = any(self._exact) or bool(self._prefixes)
        return changed


class ChangedCodes(NamedTuple):
    barcodes: list[str]
    prefixes: list[str]


def _claim(owners: dict[str, str], code: str, item_id: str) -> bool:
    """Gives whether the code's owner has changed."""
    before, owners[code] = owners.get(code), item_id
    return before != item_id


def _give_up(owners: dict[str, str], code: str, item_id: str) -> bool:
    """Gives whether the item had the code. Another may have taken it already."""
    if had_it := owners.get(code) == item_id:
        del owners[code]
    return had_it
