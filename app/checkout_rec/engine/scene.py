"""A model and the live counts side by side, and a request put in their terms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from checkout_rec.engine.asks import Ask
from checkout_rec.engine.eligibility import first_eligible
from checkout_rec.engine.items import Items
from checkout_rec.engine.live import Live, Snapshot
from checkout_rec.engine.profiles import Profile, Profiles
from checkout_rec.engine.record import MINUTE_MS
from checkout_rec.engine.signals import SIGNAL
from checkout_rec.engine.steering import NO_ROWS, Policy
from checkout_rec.kernels import direct
from checkout_rec.models.context import Past
from checkout_rec.models.ctransrec import Query, query_of, scores_of
from checkout_rec.models.ctransrec_candidates import Retriever
from checkout_rec.models.ctrec.rates import log_rates
from checkout_rec.models.ctrec.state import state_of
from checkout_rec.models.key_table import MISSING, row_of
from checkout_rec.models.saved import Model
from checkout_rec.receipts import DAY_MS

REST_DAYS = 30  # how long an offer that was passed over is held against the item
_NO_STATE = np.zeros(0, np.float32)
_query_of, _scores_of = direct(query_of), direct(scores_of)
_first_eligible = direct(first_eligible)
_state_of, _log_rates = direct(state_of), direct(log_rates)


class Scratch(NamedTuple):
    """A place for every row, so that no request has to make or clear one."""

    signals: np.ndarray  # SIGNAL
    slots: np.ndarray  # int32, all MISSING between kernels
    marks: np.ndarray  # bool, all False between kernels

    @staticmethod
    def of(rows: int) -> "Scratch":
        return Scratch(
            np.empty(rows + 1, SIGNAL), np.full(rows, MISSING, np.int32), np.zeros(rows, bool)
        )


@dataclass(slots=True)
class Request:
    ask: Ask
    policy: Policy
    profile: Profile
    past: Past
    day: float
    customer_row: int  # in the model, or MISSING
    cart: np.ndarray  # the known items' rows
    excluded: np.ndarray  # rows that this request alone rules out
    forced: np.ndarray  # pinned and boosted rows, which every strategy must score


class Scene:
    def __init__(self, model: Model | None, snapshot: Snapshot | None) -> None:
        self.items = Items(model.item_ids, model.category_names) if model else Items()
        self.live = Live(self.items)
        if snapshot:
            self.live.restore(snapshot)
        self.scratch = Scratch.of(len(self.items.keys))
        self.use(model)

    def use(self, model: Model | None) -> None:
        """Training swaps in models with the same items and categories as it refits their parts."""
        self.model = model
        self.profiles = Profiles()
        if model:
            self.retriever = Retriever(model.ctransrec, model.index)

    def items_changed(self) -> None:
        self.profiles.forget()
        self.live.fit_items()
        if len(self.scratch.slots) != len(self.items.keys):
            self.scratch = Scratch.of(len(self.items.keys))

    def request(
        self, ask: Ask, cart: Sequence[str], record: bytes | None, policy: Policy
    ) -> Request:
        profile = self.profiles.read(record or b"", ask, self.items.table, self.scratch.slots)
        header, past, passes = profile.header, profile.past, profile.passes
        day = ask.at_ms / DAY_MS
        excluded = rows = self.items.known(cart) if cart else NO_ROWS
        if ask.only_new:
            excluded = np.concatenate((excluded, past.rows))
        if policy.max_passes and len(passes) >= policy.max_passes:
            lately = passes[passes[:, 1] * MINUTE_MS > ask.at_ms - REST_DAYS * DAY_MS, 0]
            passed, times = np.unique(lately.astype(np.int32), return_counts=True)
            excluded = np.concatenate((excluded, passed[times >= policy.max_passes]))
        # The record is also what says that a customer has not been erased since training.
        customer_row, model = MISSING, self.model
        may_profile = record and ask.customer is not None and not header.opted_out
        if model and may_profile and header.erased_ms < model.trained_at_ms:
            customer_row = row_of(model.customers, ask.customer or 0)
        return Request(ask, policy, profile, past, day, customer_row, rows, excluded, NO_ROWS)

    def eligible(self, request: Request, rows: np.ndarray, most: int | None = None) -> np.ndarray:
        """Where in `rows` the first distinct eligible ones are."""
        gate, kept = request.policy.gate, np.empty(most or len(rows), np.int32)
        counts, marks = self.live.counts, self.scratch.marks
        return kept[: _first_eligible(gate, counts, rows, request.excluded, marks, kept)]

    def best_eligible(self, request: Request, count: int) -> np.ndarray:
        """The eligible best sellers: `count` or somewhat more, if there are so many."""
        rows = self.live.leaders()
        rows = rows[self.eligible(request, rows)]
        if len(rows) < count:
            every = self.eligible(request, np.arange(len(self.items), dtype=np.int32))
            rows = self.live.best_sellers(every, 4 * count)
        return rows

    def context(self, request: Request) -> tuple[np.ndarray, float]:
        """The cart at a gap of zero, or else the last basket and the days since."""
        past = request.past
        if len(request.cart) or not len(past.days):
            return request.cart, 0.0
        return past.rows[past.entries[: past.starts[1]]], max(request.day - past.days.item(0), 0.0)

    def query(self, model: Model, request: Request) -> Query:
        return _query_of(model.ctransrec, request.customer_row, *self.context(request))

    def eq4_scores(self, model: Model, query: Query, rows: np.ndarray) -> np.ndarray:
        return _scores_of(model.ctransrec, query, rows)

    def log_rates(self, model: Model, request: Request, rows: np.ndarray) -> np.ndarray:
        assert model.ctrec is not None
        state = self.ctrec_state(model, request)
        return _log_rates(model.ctrec, state, request.past, self.live.demand, request.day, rows)

    def ctrec_state(self, model: Model, request: Request) -> np.ndarray:
        profile = request.profile
        if profile.ctrec_state is None:
            assert model.ctrec is not None
            profile.ctrec_state = (
                _state_of(model.ctrec, request.past, self.live.demand)
                if model.ctrec.parts.lstm
                else _NO_STATE
            )
        return profile.ctrec_state
