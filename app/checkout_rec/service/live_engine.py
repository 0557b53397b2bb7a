"""One engine, kept up with the receipts log and with the rules, stock and catalogue."""

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence

import orjson

from checkout_rec.catalogue import Listing
from checkout_rec.engine.engine import Engine
from checkout_rec.engine.live import copied
from checkout_rec.models.saved import Model
from checkout_rec.receipts import Receipt
from checkout_rec.service.mirror import Checkpoint, Terms
from checkout_rec.service.timing import paced
from checkout_rec.stores.bundles import Bundle
from checkout_rec.stores.protocol import Store

log = logging.getLogger(__name__)
Listener = Callable[[Receipt], None]
_BATCH = 512
_TRICKLE = 16  # a shorter batch than this was the end of the log
_FEW_ITEMS = 2_000  # the loop can take in this many without holding up requests


class LiveEngine:
    def __init__(
        self, model: Model | None, snapshot: Bundle | None, start: Checkpoint, terms: Terms
    ) -> None:
        """Slow, so it runs in a thread."""
        self.model, self.origin, self.positions = model, start.origin, start.positions
        self.engine = Engine(model, snapshot)
        self.version = self.engine.model_version
        self.unsaved_receipts = 0
        self._lock = asyncio.Lock()
        self._terms = Terms(None, {}, terms.catalogue)
        self._seen_catalogue = terms.catalogue
        self.engine.set_catalogue(map(Listing.decode, terms.catalogue.values()))
        self.obey(terms)
        self.engine.warm_up()

    def has_catalogue_of(self, terms: Terms) -> bool:
        return terms.catalogue is self._terms.catalogue

    def obey(self, terms: Terms) -> None:
        """Takes in what has changed, but for a catalogue that needs a new engine."""
        if terms.catalogue is not self._seen_catalogue:
            self._seen_catalogue = terms.catalogue
            if self._edit_catalogue(self._terms.catalogue, terms.catalogue):
                self._terms = self._terms._replace(catalogue=terms.catalogue)
        rules, stock, _ = self._terms
        if terms.stock is not stock:
            for store_id in terms.stock.keys() | stock.keys():
                if (out := terms.stock.get(store_id)) != stock.get(store_id):
                    self.engine.set_stock(store_id, orjson.loads(out or b"[]"))
        if terms.rules is not rules and terms.rules is not None:
            self.engine.set_rules(terms.rules)
        self._terms = terms._replace(catalogue=self._terms.catalogue)

    async def catch_up(self, store: Store, listeners: Sequence[Listener] = ()) -> None:
        entries: list[bytes] | None = None
        while entries is None or len(entries) >= _TRICKLE:
            async with self._lock:
                entries, positions = await store.read("receipts", self.positions, limit=_BATCH)
                self.unsaved_receipts += len(entries)
                async for entry in paced(entries):
                    try:
                        receipt = Receipt.decode(entry)
                        for listener in (self.engine.see, *listeners):
                            listener(receipt)
                    except Exception:  # one receipt must not keep every worker from starting
                        log.exception("A receipt is left out of the live counts.")
                self.positions = positions

    async def snapshot(self) -> tuple[Bundle, Checkpoint]:
        async with self._lock:
            # A chain's counts are hundreds of megabytes, which tills must not wait for.
            snapshot = await asyncio.to_thread(copied, self.engine.scene.live.snapshot())
            return snapshot, Checkpoint(None, self.origin, self.positions)

    def _edit_catalogue(self, old: Mapping[str, bytes], new: Mapping[str, bytes]) -> bool:
        """Whether the change was small enough to make in place."""
        changed = [item_id for item_id, entry in new.items() if old.get(item_id) != entry]
        if len(changed) > _FEW_ITEMS:
            return False
        if len(new) < len(old) + sum(item_id not in old for item_id in changed):
            return False  # some have gone, and an engine unlists nothing
        if all(self._keeps_aliases(old.get(item_id), new[item_id]) for item_id in changed):
            self.engine.enlist([Listing.decode(new[item_id]) for item_id in changed])
        elif len(new) <= _FEW_ITEMS:
            self.engine.set_catalogue(map(Listing.decode, new.values()))
        else:
            return False
        return True

    def _keeps_aliases(self, old: bytes | None, new: bytes) -> bool:
        item = Listing.decode(new)
        was = Listing.decode(old) if old else Listing(item.item_id)
        codes = [(list(each.barcodes), list(each.code_prefixes)) for each in (was, item)]
        return codes[0] == codes[1] and self.engine.aliases(item.item_id) == item.item_id
