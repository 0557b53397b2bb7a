"""Fits a whole model: its parts on earlier receipts, then the blend, then the parts again.

|--------- parts ---------|
   |------------------- ranker's rows -----------------|-- validation --|
|------------------- parts again, continued on everything -------------|
"""

from dataclasses import dataclass, field, replace
from typing import Any

from checkout_rec.engine.features.schema import FEATURE_NAMES
from checkout_rec.engine.offline import OfflineEngine
from checkout_rec.engine.retrieval.schema import SOURCE_NAMES
from checkout_rec.models.key_table import key_table
from checkout_rec.models.saved import Model
from checkout_rec.models.texts import Texts
from checkout_rec.rules import STRATEGIES
from checkout_rec_trainer.backtesting.backtest import Backtest, run_backtest, strategy_of
from checkout_rec_trainer.backtesting.replay import Replay
from checkout_rec_trainer.fitting.blend import fit_blend
from checkout_rec_trainer.fitting.ctransrec.categories import fit_categories
from checkout_rec_trainer.fitting.ctransrec.fit import fit_ctransrec
from checkout_rec_trainer.fitting.ctransrec.options import Options
from checkout_rec_trainer.fitting.ctransrec.retrieval import choose_retrieval
from checkout_rec_trainer.fitting.ctrec.fit import fit_ctrec
from checkout_rec_trainer.fitting.examples import EVEN_MIXTURE
from checkout_rec_trainer.fitting.item_statistics import fit_item_statistics
from checkout_rec_trainer.fitting.substitutes import fit_substitutes
from checkout_rec_trainer.fitting.tuning import fit_calibration
from checkout_rec_trainer.sales import Sales

FEWEST_TO_SPLIT = 200  # receipts
REPLAYED_SHARE, MOST_REPLAYED = 0.25, 24_000
VALIDATED_SHARE, MOST_VALIDATED = 0.06, 4_000
LIVE = "live model"


@dataclass
class Trained:
    model: Model
    facts: dict[str, Any] = field(default_factory=dict)
    backtest: Backtest | None = None  # with answers named LIVE if a live model was given


def fit_model(sales: Sales, options: Options, live: Model | None = None) -> Trained:
    if len(sales) < FEWEST_TO_SPLIT:
        parts, ctrec = _fit_parts(sales, options)
        trained = Trained(parts)
    else:
        start = len(sales) - min(int(REPLAYED_SHARE * len(sales)), MOST_REPLAYED)
        validated = min(int(VALIDATED_SHARE * len(sales)), MOST_VALIDATED)
        early, ctrec = _fit_parts(sales.head(start), options)
        replay = Replay(sales, early, start, seed=options.seed)
        unlearned, _ = _fit_parts(sales.head(1), replace(options, epochs=1))
        fit_blend(replay, len(sales) - validated, unlearned, seed=options.seed)
        trained = _validate(replay, live)
        parts, ctrec = _fit_parts(sales, options, early, ctrec)
    ctransrec, index, retrieval = choose_retrieval(parts.ctransrec, sales)
    trained.model = replace(
        trained.model,
        item_ids=parts.item_ids,
        category_names=parts.category_names,
        customers=parts.customers,
        item_statistics=parts.item_statistics,
        ctransrec=ctransrec,
        index=index,
        ctrec=parts.ctrec,
        substitutes=parts.substitutes,
        next_category=fit_categories(sales, options),
    )
    trained.facts = {
        "receipts": len(sales),
        "items": len(sales.item_ids),
        "customers": len(sales.customer_keys),
        "newest_ms": int(sales.time_ms[-1]),
        "validation": {},
        "retrieval": retrieval,
        "ctrec": ctrec if isinstance(ctrec, str) else ctrec.facts,
        "cycles": {} if isinstance(ctrec, str) else ctrec.facts["cycles"],
    } | trained.facts
    return trained


def strategies_of(model: Model) -> list[str]:
    return [name for name in STRATEGIES if model.ctrec or name != "ctransrec+ctrec"]


def _fit_parts(
    sales: Sales, options: Options, early: Model | None = None, early_ctrec: Any = None
) -> tuple[Model, Any]:
    """The model without a ranker, and CTRec's fit or the reason why there is none."""
    ctrec = fit_ctrec(
        sales, seed=options.seed, start=None if isinstance(early_ctrec, str) else early_ctrec
    )
    model = Model(
        item_ids=Texts.of(sales.item_ids),
        category_names=sales.categories.names,
        customers=key_table(sales.customer_keys),
        item_statistics=fit_item_statistics(sales, sales.categories.main),
        ctransrec=fit_ctransrec(sales, options, early.ctransrec if early else None),
        ctrec=None if isinstance(ctrec, str) else ctrec.model,
        substitutes=fit_substitutes(sales),
        sources=list(SOURCE_NAMES),
        mixture=EVEN_MIXTURE,
        features=list(FEATURE_NAMES),
    )
    return model, ctrec


def _validate(replay: Replay, live: Model | None) -> Trained:
    engine = replay.engine
    model = engine.model
    names = strategies_of(model)
    contenders = {name: strategy_of(engine, name) for name in names}
    if live:
        replay.rivals.append(OfflineEngine(live, engine.snapshot()))
        contenders[LIVE] = strategy_of(replay.rivals[0], "blend")
    backtest = run_backtest(replay, contenders)
    model = replace(
        model,
        # The ranker's own scores are probabilities already, for requests without a cart too.
        calibration={
            name: fit_calibration(
                backtest.answers[name],
                # Customers without a history get `ctransrec` in its place.
                (group == "known" or name != "ctransrec+ctrec" for group in backtest.groups),
            )
            for name in names
            if name != "earn" and (name != "blend" or not model.ranker)
        },
    )
    validation = {name: backtest.summary(name) for name in names} if backtest else {}
    return Trained(model, {"validation": validation}, backtest)
