"""A shop's store, archive and models together, as commands use them.

Every write takes the same steps: commit new lines to the archive, then bring what is derived from
it up to date. The store notes how far that has come, so the next writer finishes after a crash.
"""

import shutil
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson
import polars as pl
from anyio.from_thread import BlockingPortal, start_blocking_portal

from checkout_rec.catalogue import Listing
from checkout_rec.clock import iso_time, now_ms
from checkout_rec.compact_json import compact_json
from checkout_rec.errors import UserError
from checkout_rec.ids import customer_key
from checkout_rec.receipts import DAY_MS
from checkout_rec.service.attribution.imported import Imported
from checkout_rec.service.attribution.reading import read_prompted
from checkout_rec.service.attribution.runs import attribute
from checkout_rec.service.privacy import read_tombstones
from checkout_rec.service.rule_edits import store_inferences
from checkout_rec.service.sync.live_engine import LiveEngine
from checkout_rec.service.sync.starts import appraiser_for, engine_without_model
from checkout_rec.settings import Settings
from checkout_rec.stores.catalogue import read_catalogue
from checkout_rec.stores.connect import Purpose, has_unmoved_sqlite, installation_secret, open_store
from checkout_rec.stores.log_copies import LogCopies
from checkout_rec.stores.merged_cards import read_merged_cards
from checkout_rec.stores.model_store import ModelStore
from checkout_rec.stores.protocol import Log, Positions
from checkout_rec.stores.scratch import scratch_folder
from checkout_rec.stores.store import Store
from checkout_rec.stores.table_names import APPLIED, ARCHIVE, CATALOGUE, IMPORTS, MERGED
from checkout_rec_trainer.archive.anonymity import Anonymiser
from checkout_rec_trainer.archive.lease import Lease
from checkout_rec_trainer.archive.merging import Merge, merge
from checkout_rec_trainer.archive.parts import STORED, Archive, Import
from checkout_rec_trainer.archive.posted import Posted, read_posted
from checkout_rec_trainer.lines import SCHEMA
from checkout_rec_trainer.partitioned_sales import OWNER, history_of
from checkout_rec_trainer.partitioning import Partitioner
from checkout_rec_trainer.sales import SalesHistory

_LISTED_IMPORTS = 100


class Applied(NamedTuple):
    """What the store's records and live counts reflect."""

    archive: str | None = None  # its identity
    generation: int = 0
    aliases: str = ""  # a digest of the catalogue's barcodes
    erasures: int = 0  # a revision of the tombstones' table
    merges: int = 0  # and of the merged cards'


class Intake(NamedTuple):
    """The archive and the log as they were read at one moment, and what the archive lacks."""

    archived: pl.LazyFrame  # anonymous where it must be
    merge: Merge  # the posted sources are its first
    posted: Posted
    anonymiser: Anonymiser

    @property
    def newly_posted(self) -> int:
        return sum(self.merge.new[: len(self.posted.sources)])


class Shop:
    def __init__(
        self, settings: Settings, store: Store, portal: BlockingPortal, scratch: Path
    ) -> None:
        self.settings, self.store, self.scratch = settings, store, scratch
        self.models = ModelStore(settings)
        self.archive = Archive(settings.archive_location, scratch)
        self.log_copies = LogCopies(settings)
        self.partitioner = Partitioner(scratch, settings.partition_lines)
        self._portal, self._lines_folder = portal, scratch / "lines"
        self._catalogue: tuple[int | None, list[Listing]] = None, []
        self.secret = self.run(installation_secret(store))
        days = settings.retention_days
        self.retained_since_ms = max(now_ms() - days * DAY_MS, 0) if days else None
        self._lease: Lease | None = None
        # While the lease is held, what the last write left: nobody else can add to the archive.
        self._lines: pl.LazyFrame | None = None
        self._sales: SalesHistory | None = None
        self._partitions: tuple[int, list[pl.LazyFrame]] | None = None  # as of some card merges

    def run[Result](self, call: Awaitable[Result]) -> Result:
        return self._portal.call(lambda: call)

    def customer_key(self, customer_id: str) -> int:
        return customer_key(self.secret, customer_id)

    def history_keys(self) -> Callable[[str], int]:
        """Gives the key of a card's history, which a replaced card shares."""
        return partial(_history_key, self.secret, self.run(read_merged_cards(self.store)))

    def latest_cards(self, lines: pl.LazyFrame) -> dict[str, str]:
        """For each merged card on the lines, the one that its holder has used last."""
        if not (merged := self.run(read_merged_cards(self.store))):
            return {}
        histories, used = (
            set(merged.values()),
            lines.drop_nulls("customer_id").group_by("customer_id"),
        )
        by_last_use = used.agg(pl.col("time").max()).sort("time", "customer_id").collect()
        keys = ((card, self.customer_key(card)) for card in by_last_use["customer_id"])
        shared = {
            card: merged.get(key, key) for card, key in keys if key in merged or key in histories
        }
        latest = {history: card for card, history in shared.items()}
        return {card: latest[history] for card, history in shared.items()}

    @property
    def is_retained(self) -> pl.Expr:
        since_ms = self.retained_since_ms
        return pl.lit(True) if since_ms is None else pl.col("time").dt.epoch("ms") >= since_ms

    @property
    def is_kept(self) -> pl.Expr:
        """Other STORED lines count for nothing, and the next consolidation removes them."""
        return self.is_retained & ~self.archive.is_undone

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Waits until no other command writes, on any machine. Re-entrant."""
        if self._lease:
            yield
            return
        lease = Lease(self.store, self.settings.home)
        with self._portal.wrap_async_context_manager(lease.held()):
            self._lease = lease
            try:
                self.secret = self.run(installation_secret(self.store))  # a restore may change it
                yield
            finally:
                self._lease = self._lines = self._sales = self._partitions = None
                # They name customers, who may be erased while a training goes on.
                shutil.rmtree(self._lines_folder, ignore_errors=True)

    def confirm_turn(self) -> None:
        """Refuses if another writer has taken over. Call before a step that cannot be undone."""
        if self._lease:
            self.run(self._lease.confirm())

    def lines(self) -> pl.LazyFrame:
        """Every retained receipt once, archived or in the log, with one id for each customer."""
        lines = self.stored_lines().select(SCHEMA.names())
        cards = self.latest_cards(lines)
        return lines.with_columns(pl.col("customer_id").replace(cards)) if cards else lines

    def stored_lines(self) -> pl.LazyFrame:
        if self._lines is not None:
            return self._lines
        intake = self._intake(())
        kept = intake.archived.filter(~intake.merge.is_displaced).select(STORED.names())
        return pl.concat([kept, intake.merge.added]).filter(self.is_kept)

    def partitions(self) -> list[pl.LazyFrame]:
        """The lines, split by OWNER into parts that fit in memory."""
        merges = self.run(self.store.revisions()).get(MERGED, 0)
        if self._partitions and self._partitions[0] == merges:
            return self._partitions[1]
        partitions = self.partitioner._replace(folder=self._lines_folder).split(self.lines(), OWNER)
        self._partitions = None if self._lines is None else (merges, partitions)
        return partitions

    def sales(self) -> SalesHistory:
        """They can be read until the shop is closed."""
        if self._sales is not None:
            return self._sales
        sales = self._read_sales(self.run(read_prompted(self.store, self.settings)), False)
        self._sales = None if self._lines is None else sales
        return sales

    def unprompted_sales(self) -> SalesHistory:
        """Without the purchases that offers caused, which no model may take for demand."""
        prompted = self.run(read_prompted(self.store, self.settings))
        return self._read_sales(prompted, True) if len(prompted) else self.sales()

    def _read_sales(self, prompted: np.ndarray, is_unprompted: bool) -> SalesHistory:
        return history_of(
            self.partitions(),
            self.partitioner,
            self.history_keys(),
            self.catalogue(),
            prompted,
            is_unprompted=is_unprompted,
        )

    def attribute(self, imported: Imported | None = None) -> dict[Log, Positions]:
        """Matches the logged offers with receipts, and gives how far the logs have been read."""
        store, settings = self.store, self.settings
        return self.run(attribute(store, settings, appraiser_for(store, settings), imported))

    def catalogue(self) -> list[Listing]:
        revision = self.run(self.store.revisions()).get(CATALOGUE)
        if revision != self._catalogue[0]:
            self._catalogue = revision, self.run(read_catalogue(self.store))
        return self._catalogue[1]

    def live_engine(self) -> LiveEngine:
        """Every item and block as a worker has them. What it infers from them is stored."""
        live = self.run(engine_without_model(self.store, self.settings))
        self.run(store_inferences(self.store, live.engine.assortment.unstored_inferences()))
        return live

    def applied(self) -> Applied:
        return Applied(**orjson.loads(self.run(self.store.entry(ARCHIVE, APPLIED)).value or b"{}"))

    def note_applied(self, applied: Applied) -> None:
        """With the list of imports, since the service cannot read the archive's own."""
        imports = [
            {"import_id": each.id, "imported": iso_time(each.imported_ms), "files": each.files[:5]}
            for each in self.archive.imports
            if each.imported_ms and not each.is_undone
        ]
        noted = {APPLIED: applied._asdict(), IMPORTS: imports[-_LISTED_IMPORTS:]}
        self.run(self.store.put(ARCHIVE, {key: compact_json(each) for key, each in noted.items()}))

    def read_archive(self) -> None:
        """Refuses an archive that lacks receipts which this store has trimmed from its log."""
        applied = self.applied()
        self.archive.read()
        is_same = applied.archive == self.archive.identity
        if applied.archive and not (is_same and applied.generation <= self.archive.generation):
            raise UserError(
                f"{self.archive.location} is not the archive that this store last wrote to. Set "
                "CHECKOUT_REC_ARCHIVE to that one; if it is lost, run `checkout-rec restore`, or "
                "`checkout-rec rebuild` to go on with this one."
            )
        # Going on would leave behind the rules, the erasures and the receipts in SQLite's log.
        is_unused = not self.run(self.store.entry(ARCHIVE, APPLIED)).value
        if is_unused and self.archive.parts and has_unmoved_sqlite(self.settings):
            raise UserError(
                f"The shop in {self.settings.home} has not moved to this Redis. Run `checkout-rec "
                "rebuild` to move it, or unset CHECKOUT_REC_REDIS_URL."
            )

    def absorb(
        self,
        sources: Sequence[pl.LazyFrame] = (),
        imports: Sequence[Import] = (),
        check: Callable[[Merge], None] = lambda _: None,
    ) -> Intake:
        """Commits the log and the sources, STORED lines, to the archive in one step."""
        self._lines = self._sales = self._partitions = None
        intake = self._intake(sources)
        check(intake.merge)
        rewritten = self.archive.holding(intake.archived.filter(intake.merge.is_changed))
        self.archive.commit(
            added=intake.merge.added,
            rewritten=rewritten,
            kept=intake.merge.applied_to(intake.anonymiser.applied(self.archive.scan(rewritten))),
            imports=imports,
            confirm=self.confirm_turn,
        )
        archived = intake.anonymiser.applied(self.archive.scan())
        self._lines = archived.select(STORED.names()).filter(self.is_kept)
        return intake

    def read_posted(self) -> Posted:
        """As the tills sent them, whoever has been erased since."""
        return self.run(read_posted(self.store, self.log_copies))

    def _intake(self, sources: Sequence[pl.LazyFrame]) -> Intake:
        anonymiser = Anonymiser(self.secret, self.run(read_tombstones(self.store)))
        # In this order: whatever a writer trims from the log meanwhile is in the archive by then.
        posted = self.run(read_posted(self.store, self.log_copies, anonymiser.applied_to_receipt))
        self.read_archive()
        standing = self.archive.scan().filter(~self.archive.is_undone)
        kept = (lines.filter(self.is_kept) for lines in sources)
        archived, *others = map(anonymiser.applied, [standing, *kept])
        merged = merge(archived, [*posted.sources, *others], anonymiser.masked, self.partitioner)
        return Intake(archived, merged, posted, anonymiser)


def _history_key(secret: bytes, merged: Mapping[int, int], customer_id: str) -> int:
    return merged.get(key := customer_key(secret, customer_id), key)


@contextmanager
def open_shop(settings: Settings, purpose: Purpose = "use") -> Iterator[Shop]:
    with ExitStack() as stack:
        # The store has a thread of its own, which renews the lease while this one computes.
        portal = stack.enter_context(start_blocking_portal())
        opening = portal.wrap_async_context_manager(
            open_store(settings, patient=True, purpose=purpose)
        )
        store = stack.enter_context(opening)
        try:
            scratch = stack.enter_context(scratch_folder(settings.home))
            shop = Shop(settings, store, portal, scratch)
            with closing(shop.archive):
                yield shop
        except (OSError, pl.exceptions.ComputeError) as error:
            if not isinstance(error, OSError) and "os error" not in str(error):
                raise
            raise UserError(
                f"Cannot use a file: {error}. Check the disk's free space and permissions."
            ) from error
