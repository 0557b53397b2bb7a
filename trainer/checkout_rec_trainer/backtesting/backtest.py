"""Asks several recommenders the same questions about later receipts, and marks their answers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from checkout_rec.engine.offline import OfflineEngine
from checkout_rec.receipts import Receipt
from checkout_rec_trainer.backtesting.replay import TOP, Question, Replay
from checkout_rec_trainer.progress import progress

# Gives TOP + 1 item ids, best first, and their scores. The extra one shows a tie at the cut.
Contender = Callable[[Question], tuple[list[str], list[float]]]
GROUPS = ("known", "new", "anonymous")
MISS = TOP
_Z = 1.96


def strategy_of(engine: OfflineEngine, strategy: str, *, only_new: bool = False) -> Contender:
    def answer(question: Question) -> tuple[list[str], list[float]]:
        request = question.request._replace(n=TOP + 1, only_new=only_new)
        return engine.ranked(strategy, engine.context(request, question.record))

    return answer


def rank_of(answer: str, offered: list[str], scores: list[float]) -> int:
    """From 0, or MISS. Ties count against the recommender."""
    if answer not in offered:
        return MISS
    own = scores[offered.index(answer)]
    return min(sum(score >= own for score in scores) - 1, MISS)


def gains_of(ranks: np.ndarray) -> np.ndarray:
    """NDCG with one right answer."""
    return (ranks < MISS) / np.log2(ranks + 2)


@dataclass
class Answers:
    ranks: list[int] = field(default_factory=list)
    scores: list[list[float]] = field(default_factory=list)
    offered: set[str] = field(default_factory=set)


@dataclass
class Backtest:
    answers: dict[str, Answers]
    catalogue: int = 0
    times_ms: list[int] = field(default_factory=list)
    units: list[int] = field(default_factory=list)  # the customer, or the anonymous receipt
    groups: list[str] = field(default_factory=list)
    is_new_item: list[bool] = field(default_factory=list)
    margins: list[float] = field(default_factory=list)  # of a unit of the hidden item

    def __len__(self) -> int:
        return len(self.units)

    def ranks(self, name: str) -> np.ndarray:
        return np.array(self.answers[name].ranks, int)

    def summary(self, name: str) -> dict[str, Any]:
        groups = np.array(self.groups, str)
        return {
            **self._measures(name, np.ones(len(self), bool)),
            "coverage": round(len(self.answers[name].offered) / max(self.catalogue, 1), 4),
            "by_customer": {group: self._measures(name, groups == group) for group in GROUPS},
        }

    def _measures(self, name: str, chosen: np.ndarray) -> dict[str, Any]:
        ranks, units = self.ranks(name), np.array(self.units, int)
        is_new = chosen & np.array(self.is_new_item, bool)
        marked = {
            "hit@1": mean_with_interval(ranks[chosen] == 0, units[chosen]),
            "hit@10": mean_with_interval(ranks[chosen] < MISS, units[chosen]),
            "ndcg@10": mean_with_interval(gains_of(ranks[chosen]), units[chosen]),
            "new_item_hit@10": mean_with_interval(ranks[is_new] < MISS, units[is_new]),
        }
        on_hits = (np.array(self.margins) * (ranks == 0))[chosen]
        return {
            "questions": int(chosen.sum()),
            **{measure: found and found[0] for measure, found in marked.items()},
            "margin_on_hits": round(1000 * float(on_hits.mean()), 2) if len(on_hits) else None,
            "intervals": {measure: found and found[1:] for measure, found in marked.items()},
        }


def standard_error(values: np.ndarray, units: np.ndarray) -> float:
    """Of the mean, allowing that one customer's questions are alike."""
    deviations = np.bincount(np.unique(units, return_inverse=True)[1], values - values.mean())
    return float(np.linalg.norm(deviations) / len(values))


def mean_with_interval(values: np.ndarray, units: np.ndarray) -> list[float] | None:
    """The mean of values in [0, 1] and Wilson's 95% interval, on the effective sample size."""
    if not len(values):
        return None
    mean, error = float(values.mean()), standard_error(values, units)
    size = mean * (1 - mean) / error**2 if error > 1e-12 else len(np.unique(units))
    centre = (mean + _Z**2 / (2 * size)) / (1 + _Z**2 / size)
    half = _Z * (mean * (1 - mean) / size + (_Z / (2 * size)) ** 2) ** 0.5 / (1 + _Z**2 / size)
    return [round(value, 4) for value in (mean, max(centre - half, 0.0), min(centre + half, 1.0))]


def run_backtest(replay: Replay, contenders: dict[str, Contender], *, every: int = 1) -> Backtest:
    """Replays the other sales, asking about each `every`-th receipt unless it has one item."""
    sales, engine = replay.sales, replay.engine
    backtest = Backtest({name: Answers() for name in contenders}, len(sales.item_ids))
    with progress("Backtesting", len(sales) - replay.position) as advance:
        for receipt in replay.until(len(sales)):
            advance(1)
            if len(receipt.lines) < 2 or replay.position % every:
                continue
            question, customer = replay.question(receipt), int(sales.customer[replay.position])
            context = engine.context(question.request, question.record)
            backtest.times_ms.append(receipt.time_ms)
            backtest.units.append(customer if customer >= 0 else -1 - replay.position)
            backtest.groups.append("known" if question.record else GROUPS[1 + (customer < 0)])
            answer_row = engine.items.find([question.answer])[0]
            backtest.is_new_item.append(answer_row not in context.history.rows)
            backtest.margins.append(_margin_of(engine, receipt, question.answer))
            for name, contender in contenders.items():
                offered, scores = contender(question)
                answers = backtest.answers[name]
                answers.ranks.append(rank_of(question.answer, offered, scores))
                answers.scores.append(scores[:TOP])
                answers.offered.update(offered[:TOP])
    return backtest


def _margin_of(engine: OfflineEngine, receipt: Receipt, item_id: str) -> float:
    (line,) = (line for line in receipt.lines if line.item_id == item_id)
    amounts = (np.array([amount], float) for amount in (line.price, line.cost))
    return engine.appraiser.appraised(engine.items.keys_of([item_id]), *amounts)["margin"].item()
