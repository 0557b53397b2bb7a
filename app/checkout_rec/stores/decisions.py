"""Keeps what people have decided both in the store and beside the archive.

Whichever of the two has a table's later revision gives it to the other. So a store that has been
emptied, or has gone back in a failover, gets its recalls, erasures and keys again by itself.
"""

import asyncio
import logging
import secrets
from collections.abc import Iterable, Mapping
from contextlib import suppress

import orjson

from checkout_rec.errors import EditConflict, StoreUnavailable, UserError
from checkout_rec.settings import Settings
from checkout_rec.stores.decision_files import (
    DecisionFiles,
    EncodedPage,
    TableFile,
    rewritten_after,
)
from checkout_rec.stores.files import Files
from checkout_rec.stores.protocol import GENERATION, Backend, Entry, read_table
from checkout_rec.stores.table_names import APPLIED, ARCHIVE, INSTALLATION, KEPT_TABLES

log = logging.getLogger(__name__)
# It changes whenever the store may have lost something: at a restart or failover of Redis, and
# when an emptied store is filled again.
Epoch = tuple[int, int]


def epoch_of(revisions: Mapping[str, int]) -> Epoch:
    return revisions.get(INSTALLATION, 0), revisions[GENERATION]


class Decisions:
    def __init__(self, backend: Backend, settings: Settings, *, may_start_afresh: bool) -> None:
        self.epoch: Epoch | None = None  # in which the store was last found whole
        self.has_started_afresh = False
        self._backend, self._settings, self._may_start_afresh = backend, settings, may_start_afresh
        self._files = DecisionFiles(settings.archive_location)
        self._saved: dict[str, int] = {}  # the revisions that the files are known to hold
        self._recovering, self._saving = asyncio.Lock(), asyncio.Lock()

    async def revisions(self) -> dict[str, int]:
        """The store's, once it has got back whatever it may have lost."""
        while epoch_of(revisions := await self._backend.revisions()) != self.epoch:
            async with self._recovering:
                await self._recover()
        return revisions

    async def save(self, tables: Iterable[str] = KEPT_TABLES) -> None:
        """Writes the edits that the files lack."""
        async with self._saving:
            revisions = await self.revisions()
            unsaved = [name for name in tables if revisions.get(name, 0) > self._saved.get(name, 0)]
            if not unsaved:
                return
            listing = await asyncio.to_thread(self._files.listing)
            revisions = await self.revisions()  # so that an edit made meanwhile seems no loss
            if not listing[INSTALLATION] and await self._is_wrong_archive():
                return
            if not self._saved:
                await self._refuse_another_shops(listing)
            for table in unsaved:
                if revisions.get(table, 0) < _newest(listing[table]):
                    await self._put_back(table)
                elif revisions.get(table, 0) > _newest(listing[table]):
                    await self._write(table, listing[table], epoch_of(revisions))
                self._saved[table] = revisions.get(table, 0)

    async def _is_wrong_archive(self) -> bool:
        """A mistyped place must not get the secret, or a copy that no erasure would reach."""
        if self._may_start_afresh or not has_archived(await self._backend.entry(ARCHIVE, APPLIED)):
            return False
        return not await asyncio.to_thread(
            Files(self._settings.archive_location).names, "receipts/"
        )

    async def _write(self, table: str, files: list[TableFile], epoch: Epoch) -> None:
        after = rewritten_after(files)
        pages = [EncodedPage.of(page) async for page in self._backend.pages(table, after=after)]
        if epoch_of(await self._backend.revisions()) != epoch:
            raise StoreUnavailable("The store restarted during an edit. Try again.")
        replaced = [file for file in files if file.revision > after]
        await asyncio.to_thread(self._files.write, table, pages, replaced=replaced)

    async def _recover(self) -> None:
        """One pass. A pass that changes nothing shows that the store is whole."""
        if epoch_of(await self._backend.revisions()) == self.epoch:
            return None
        try:
            listing = await asyncio.to_thread(self._files.listing)
            await self._refuse_another_shops(listing)
        except StoreUnavailable as outage:
            if INSTALLATION not in await self._backend.revisions():
                raise
            log.warning("%s", outage)  # tills must not wait for S3; `save` catches up
            listing = {}
        revisions = await self._backend.revisions()
        is_empty = INSTALLATION not in revisions
        if is_empty and not listing.get(INSTALLATION):
            return await self._start_new_shop()
        behind = [t for t in KEPT_TABLES if revisions.get(t, 0) < _newest(listing.get(t, []))]
        for table in behind:
            await self._put_back(table)
        if is_empty:
            log.warning(
                "The store was empty, and has got its rules, stock, catalogue, keys and erasures "
                "from %s. `checkout-rec archive` brings back customers' histories.",
                self._files.location,
            )
        if not behind:
            self.epoch, self._saved = epoch_of(revisions), {}
        return None

    async def _put_back(self, table: str) -> None:
        kept = await asyncio.to_thread(self._files.read, table)
        stored = await read_table(self._backend, table)
        newest = max((entry.revision for entry in stored.values()), default=0)
        lost = {key: entry for key, entry in kept.items() if entry.revision > newest}
        if lost:
            # Another process that got there first has rewritten every one of them.
            first = next(iter(lost))
            with suppress(EditConflict):
                await self._backend.put(
                    table,
                    {key: entry.value for key, entry in lost.items()},
                    expect={first: stored[first].revision if first in stored else 0},
                    above=max(entry.revision for entry in lost.values()),
                )

    async def _start_new_shop(self) -> None:
        is_used = self.epoch is not None or await asyncio.to_thread(
            _has_receipts_or_models, self._settings
        )
        if is_used and not self._may_start_afresh:
            raise StoreUnavailable(
                f"The store is empty, but this shop is not new, and {self._files.location} holds "
                "no copy of its recalls, erasures and keys. Check CHECKOUT_REC_REDIS_URL and "
                "CHECKOUT_REC_ARCHIVE. If the store is lost, run `checkout-rec restore`. "
                "`checkout-rec rebuild` moves a shop from SQLite, or goes on without them."
            )
        self.has_started_afresh = True
        secret = orjson.dumps(secrets.token_hex(32))
        with suppress(EditConflict):
            await self._backend.put(INSTALLATION, {"secret": secret}, expect={"secret": 0})

    async def _refuse_another_shops(self, listing: Mapping[str, list[TableFile]]) -> None:
        if listing.get(INSTALLATION):
            kept = await asyncio.to_thread(self._files.read, INSTALLATION)
            stored = await read_table(self._backend, INSTALLATION)
            if stored and identity_in(kept) != identity_in(stored):
                raise UserError(
                    f"{self._files.location} belongs to another shop than this store. Set "
                    "CHECKOUT_REC_ARCHIVE to this shop's archive. If this store is to take that "
                    "archive over, move the folder aside and run `checkout-rec rebuild`."
                )


def has_archived(applied: Entry) -> bool:
    """By the store's entry on what it reflects."""
    return bool(orjson.loads(applied.value or b"{}").get("archive"))


def identity_in(installation: Mapping[str, Entry]) -> bytes | None:
    """A shop's first secret. A restore may give it another, and then keeps the first."""
    return (installation.get("first_secret") or installation["secret"]).value


def _newest(files: list[TableFile]) -> int:
    return max((file.revision for file in files), default=0)


def _has_receipts_or_models(settings: Settings) -> bool:
    receipts = Files(settings.archive_location).names("receipts/")
    return bool(receipts or Files(settings.models_location).names("versions/"))
