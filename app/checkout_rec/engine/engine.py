"""The one engine behind tills, the ranker's training rows and the backtest. Not thread-safe."""

from collections.abc import Iterable
from typing import Any

from checkout_rec.engine import forecasts, search
from checkout_rec.engine.assortment import Assortment
from checkout_rec.engine.catalogue.items import Items
from checkout_rec.engine.explanation.answer import explained
from checkout_rec.engine.explanation.offers import offer_of
from checkout_rec.engine.explanation.reasons import reason_for
from checkout_rec.engine.explanation.standing import causes_for
from checkout_rec.engine.history.record import MAX_BASKETS, basket_of, with_basket
from checkout_rec.engine.live import recent_baskets
from checkout_rec.engine.live.prices import usual_spending
from checkout_rec.engine.live.sales import LiveSales, Snapshot, copied
from checkout_rec.engine.preview import Preview
from checkout_rec.engine.ranking.alignment import aligned
from checkout_rec.engine.ranking.pipeline import Pipeline
from checkout_rec.engine.request import Answer, Request
from checkout_rec.engine.review import Review
from checkout_rec.engine.rules.policy import Policy
from checkout_rec.engine.rules.prepared import PreparedRules
from checkout_rec.engine.state import EngineState, RequestContext
from checkout_rec.errors import UserError
from checkout_rec.models.key_table import MISSING, row_of
from checkout_rec.models.saved import Model
from checkout_rec.receipts import DAY_MS, Line, Receipt
from checkout_rec.rules import DEFAULT_STRATEGY, STRATEGIES, Rules

_SAFEGUARDS = ("allow_restricted", "exempt_items", "allow_unsold")


class Engine:
    def __init__(self, model: Model | None, snapshot: Snapshot | None = None) -> None:
        self._state = state = EngineState(model and aligned(model), snapshot)
        self.model_version = model.version if model else None
        self.assortment = Assortment(self._state)
        self.appraiser = state.appraiser
        self._pipeline = Pipeline(state)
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
        policy = policy or self.assortment.policies.policy(request.store_id, request.rule_set)
        if policy is None:
            return None
        if request.tombstone:
            record = request.tombstone.applied_to(record)
        return self._state.context(request, record, policy)

    def recommend(self, request: Request, record: bytes | None) -> Answer:
        state, pipeline, context = self._state, self._pipeline, self._context(request, record)
        if context is None:
            return Answer(pipeline.available(request.strategy or DEFAULT_STRATEGY), [])
        strategy = pipeline.strategy_for(context)
        offers = [offer_of(state, context, *each) for each in pipeline.rank(strategy, context)]
        spending = 0.0
        if request.wants_spending:
            spending = usual_spending(context.history, self.live.counts.items)
        unknown = () if len(context.cart) == len(request.cart) else self.items.unknown(request.cart)
        return Answer(strategy, offers, pipeline.note.tobytes(), spending, unknown)

    def explain(
        self, request: Request, record: bytes | None, about: str | None = None
    ) -> dict[str, Any]:
        rules, policies = self._rules().rules, self.assortment.policies
        # Screening and stock hold without a merchandiser's rules too.
        safeguards = {name: getattr(rules, name) for name in _SAFEGUARDS}
        bare = policies.under(PreparedRules(Rules.model_construct(**safeguards)))
        context = self._context(request, record)
        assert context is not None
        same_strategy = request._replace(strategy=self._pipeline.strategy_for(context))
        without_rules = self._context(same_strategy, record, bare.policy(request.store_id))
        assert without_rules is not None
        found = explained(self._pipeline, context, without_rules, about)
        return found | {"unknown_items": self.items.unknown(request.cart)}

    def preview(
        self, draft: PreparedRules, store_id: str | None, rule_set: str, at_ms: int
    ) -> Preview:
        self._rules()
        return Preview(
            self._pipeline,
            self.assortment.policies,
            draft,
            store_id=store_id,
            rule_set=rule_set,
            at_ms=at_ms,
        )

    def review(self, store_id: str, at_ms: int) -> Review:
        return Review(self._state, self.assortment, store_id, at_ms)

    def _rules(self) -> PreparedRules:
        if (rules := self.assortment.policies.rules) is None:
            raise UserError("Nothing is offered, as items cannot be screened. See /readyz.")
        return rules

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

    def is_sellable(self, store_id: str, item_id: str, at_ms: int) -> bool:
        context = self._context(Request(None, store_id, (), 1, at_ms), None)
        return bool(context and len(self._state.eligible(context, self.items.known([item_id]))))

    def search(self, text: str, n: int) -> list[dict[str, Any]]:
        """It only reads, so another thread may run it."""
        exact = search.exact_rows(self.live, text, n)
        return [
            search.described(self.live, row) | {"exact": row in exact}
            for row in search.rows_for(self.live, text, n)
        ]

    def item_id_of(self, key: int) -> str | None:
        row = row_of(self.items.table, key)
        return None if row == MISSING else self.items.ids[row]

    def warm_up(self, strategies: Iterable[str] = STRATEGIES) -> None:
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
        for strategy in strategies:
            self._pipeline.rank(self._pipeline.available(strategy), context)
        causes_for(self._pipeline, context, [])
        recent_baskets.starts_of(self.live.counts.recent_baskets, 0)
        usual_spending(context.history, self.live.counts.items)
        self.appraiser.appraised(self.items.keys[:1])
        reason_for(0, context.cart, context.history, self.live.counts, context.day)
        forecasts.next_categories(self._state, context)
        if self._state.model and self._state.model.ctrec:
            forecasts.repurchases(self._state, context, 14.0)
