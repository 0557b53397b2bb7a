"""The one engine behind tills, the ranker's training rows and the backtest. Not thread-safe."""

from typing import Any

import numpy as np

from checkout_rec.engine import forecasts
from checkout_rec.engine.assortment import Assortment
from checkout_rec.engine.catalogue.items import Items
from checkout_rec.engine.explanation.earnings import earnings_of
from checkout_rec.engine.explanation.evidence import facts_about, ineligible_pins
from checkout_rec.engine.explanation.reasons import reason_for
from checkout_rec.engine.history.record import MAX_BASKETS, basket_of, with_basket
from checkout_rec.engine.live.counts import PRICE
from checkout_rec.engine.live.prices import usual_spending
from checkout_rec.engine.live.sales import LiveSales, Snapshot, copied
from checkout_rec.engine.notes import NOTE
from checkout_rec.engine.ranking import strategies
from checkout_rec.engine.ranking.alignment import aligned
from checkout_rec.engine.ranking.top_n import UNCALIBRATED, Grounds, Scored, best_of
from checkout_rec.engine.request import REASONS, Answer, Offer, Request
from checkout_rec.engine.rules.compiler import Policy
from checkout_rec.engine.search import rows_for
from checkout_rec.engine.state import EngineState, RequestContext
from checkout_rec.models.key_table import MISSING, row_of
from checkout_rec.models.saved import Model
from checkout_rec.receipts import DAY_MS, Line, Receipt
from checkout_rec.rules import DEFAULT_STRATEGY, STRATEGIES


class Engine:
    def __init__(self, model: Model | None, snapshot: Snapshot | None = None) -> None:
        self._state = state = EngineState(model and aligned(model), snapshot)
        self.model_version = model.version if model else None
        self.assortment = Assortment(self._state)
        self.appraiser = state.appraiser
        self._grounds = Grounds(state.items.keys, state.items.facts, np.zeros(1, NOTE))
        # Others only read these.
        self.items, self.live, self.aliases = state.items, state.live, state.items.aliases

    @property
    def model(self) -> Model | None:
        return self._state.model

    def see(self, receipt: Receipt, *, is_counted: bool = True) -> None:
        self.assortment.items_changed(self.live.see(receipt, is_counted=is_counted))

    @property
    def newest_receipt_ms(self) -> int:
        return self.live.newest_receipt_ms

    def snapshot(self) -> Snapshot:
        return copied(self.live.snapshot())

    def _context(
        self, request: Request, record: bytes | None, policy: Policy | None = None
    ) -> RequestContext | None:
        """None until the rules have been loaded."""
        policy = policy or self.assortment.policies.policy(request.store_id)
        if policy is None:
            return None
        if request.tombstone:
            record = request.tombstone.applied_to(record)
        return self._state.context(request, record, policy)

    def recommend(self, request: Request, record: bytes | None) -> Answer:
        return self._answer(request, self._context(request, record))

    def _rank(self, strategy: str, context: RequestContext) -> list[tuple[int, float, bool]]:
        """For each of the best, its row, its score and whether it is pinned."""
        state, policy, n = self._state, context.policy, context.request.n
        if strategy == "ctransrec+ctrec" and not context.history.visits:
            strategy = "ctransrec"  # without a history, CTRec would only favour best sellers
        in_force = policy.in_force_at(context.request.at_ms)
        context.forced, shortlist = in_force.forced(), policy.shortlist
        items, cart = state.items, context.cart
        context.eligibility = policy.earning if strategy == "earn" else policy.eligibility
        if items.has_parents and strategy == "earn":
            products = np.sort(items.facts["product"][cart])
            context.eligibility = policy.earning._replace(cart_products=products)
        scored = self._score(strategy, context, shortlist)
        if len(scored.rows) < n and len(more := state.best_eligible(context, n)) > len(scored.rows):
            scored = self._score(strategy, context, np.concatenate((shortlist, more)))
        calibration = state.model.calibration if state.model else {}
        slope, intercept = calibration.get(
            "blend" if strategy == "earn" else strategy, UNCALIBRATED
        )
        if self._grounds.facts is not items.facts:
            self._grounds = self._grounds._replace(keys=items.keys, facts=items.facts)
        cuts = in_force.adjustments, policy.min_score, n
        return best_of(scored, slope, intercept, *cuts, self._grounds, cart, context.history.rows)

    def explain(self, request: Request, record: bytes | None) -> dict[str, Any]:
        context, items = self._context(request, record), self.items
        strategy, offers, *_ = self._answer(request, context)
        rows = items.find([offer.item_id for offer in offers]).tolist()
        facts = facts_about(self._state, context, rows) if context else []
        earnings = earnings_of(self._state, context, rows) if context else []
        return {
            "strategy": strategy,
            "model_version": self.model_version,
            "visits": context.history.visits if context else 0,
            "ineligible_pins": ineligible_pins(self._state, context) if context else [],
            "items": [
                vars(offer) | more | {"earnings": earned}
                for offer, more, earned in zip(offers, facts, earnings, strict=True)
            ],
        }

    def repurchases(
        self, request: Request, record: bytes | None, within_days: float
    ) -> dict[str, Any]:
        context = self._context(request, record)
        if context is None:
            return {"items": [], "categories": []}
        return forecasts.repurchases(self._state, context, within_days)

    def due_items(
        self, request: Request, record: bytes | None, within_days: float
    ) -> list[dict[str, Any]]:
        context = self._context(request, record)
        return forecasts.due_items(self._state, context, within_days) if context else []

    def next_categories(self, request: Request, record: bytes | None) -> list[dict[str, Any]]:
        context = self._context(request, record)
        return forecasts.next_categories(self._state, context) if context else []

    def is_sellable(self, store_id: str, item_id: str) -> bool:
        context = self._context(Request(None, store_id, (), 1, 0), None)
        return bool(context and len(self._state.eligible(context, self.items.known([item_id]))))

    def search(self, text: str, n: int) -> list[dict[str, Any]]:
        """It only reads, so another thread may run it."""
        items = self.items
        return [
            {"item_id": items.ids[row], "name": items.names[row], "category": items.cells[row]}
            | {"price": self._price(row, items.listed_price(row))}
            | {"image_url": items.image_urls[row] or None}
            for row in rows_for(self.live, text, n)
        ]

    def item_id_of(self, key: int) -> str | None:
        row = row_of(self.items.table, key)
        return None if row == MISSING else self.items.ids[row]

    def warm_up(self) -> None:
        """Loads or compiles every kernel that a request may need, and changes nothing."""
        scratch, record, ids = LiveSales(Items()), None, self.items.ids
        lines = [Line(ids[0] or "a"), Line(ids[1] or "b")]
        for day in range(MAX_BASKETS + 1):
            receipt = Receipt(str(day), "", None, "", day * DAY_MS, 0, lines)
            record = with_basket(record, basket_of(receipt, str))
        scratch.see(receipt)
        request = Request(1, "", [lines[0].item_id], 1, receipt.time_ms)
        context = self._context(request, record, self.assortment.policies.open_policy())
        assert context is not None
        for strategy in STRATEGIES:
            self._rank(self._available(strategy), context)
        usual_spending(context.history, self.live.counts.items)
        self.appraiser.appraised(self.items.keys[:1])
        reason_for(0, context.cart, context.history, self.live.counts, context.day)
        forecasts.next_categories(self._state, context)
        if self._state.model and self._state.model.ctrec:
            forecasts.repurchases(self._state, context, 14.0)

    def _answer(self, request: Request, context: RequestContext | None) -> Answer:
        if context is None:
            return Answer(self._available(request.strategy or DEFAULT_STRATEGY), [])
        strategy = self._available(request.strategy or context.policy.strategy)
        offers = [self._offer(context, *each) for each in self._rank(strategy, context)]
        spending = 0.0
        if request.wants_spending:
            spending = usual_spending(context.history, self.live.counts.items)
        return Answer(strategy, offers, self._grounds.note.tobytes(), spending)

    def _available(self, strategy: str) -> str:
        """The strategy asked for, or the nearest that this shop's model can give."""
        model = self._state.model
        if model is None:
            return "popular"
        return "ctransrec" if strategy == "ctransrec+ctrec" and not model.ctrec else strategy

    def _score(self, strategy: str, context: RequestContext, extra: np.ndarray) -> Scored:
        if strategy == "popular" or self._state.model is None:
            return strategies.popular(self._state, context, extra)
        return strategies.WITH_MODEL[strategy](self._state, self._state.model, context, extra)

    def _offer(self, context: RequestContext, row: int, score: float, is_pinned: bool) -> Offer:
        items, counts = self.items, self.live.counts
        reason, partner = (
            (REASONS.index("pinned"), MISSING)
            if is_pinned
            else reason_for(row, context.cart, context.history, counts, context.day)
        )
        cart_item = None if partner == MISSING else items.shown(partner)[0]
        item_id, name, image_url, listed_price = items.shown(row)
        price = self._price(row, listed_price)
        return Offer(item_id, name, round(score, 6), REASONS[reason], cart_item, price, image_url)

    def _price(self, row: int, listed: float | None) -> float | None:
        """The catalogue's, or else the latest on a receipt, without the noise of its float32."""
        if listed is not None:
            return listed
        return float(f"{self.live.counts.items.item(row, PRICE):.7g}") or None
