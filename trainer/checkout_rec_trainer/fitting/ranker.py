"""Fits the blend's ranker: a softmax over each request's candidates and "none of them"."""

from collections.abc import Sequence
from operator import add
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from checkout_rec.engine.features.schema import RETRIEVAL_SCORE, SOLD_NOW
from checkout_rec.models.ranker import Ranker
from checkout_rec_trainer.fitting.examples import MISSES_KEPT, NONE_OF_THEM, Example, batch_of
from checkout_rec_trainer.progress import progress

HIDDEN, NARROWER = 32, 16
BATCH, WEIGHT_DECAY = 128, 0.1
_SAMPLE = 4_000  # requests from which the features' ranges are taken


class Schedule(NamedTuple):
    fewest_answers: int
    epochs: int
    fewest_steps: int
    learning_rate: float
    prior: float  # keeps a small shop near its first stage's order, and a night near the last


FRESH = Schedule(fewest_answers=300, epochs=12, fewest_steps=300, learning_rate=0.01, prior=8.0)
NIGHTLY = Schedule(fewest_answers=100, epochs=5, fewest_steps=20, learning_rate=0.001, prior=1000.0)


def logits_of(ranker: Ranker, features: Any) -> Any:
    """(..., features) to (...)."""
    clipped = jnp.clip(features, ranker.low, ranker.high)
    hidden = jax.nn.relu(jax.nn.relu(clipped @ ranker.w1 + ranker.b1) @ ranker.w2 + ranker.b2)
    excess = jax.nn.relu(features - ranker.high) @ ranker.beyond
    return excess + clipped @ ranker.linear + hidden @ ranker.w3 + ranker.b3


def fit_ranker(
    examples: Sequence[Example], *, seed: int, earlier: Ranker | None = None
) -> Ranker | None:
    """It learns a change to the `earlier` ranker, which stays if there are too few examples."""
    count, schedule = len(examples), NIGHTLY if earlier else FRESH
    if sum(example.answer != NONE_OF_THEM for example in examples) < schedule.fewest_answers:
        return earlier
    chance = np.random.default_rng(seed)
    sample = chance.choice(count, min(count, _SAMPLE), replace=False)
    seen = np.concatenate([examples[at].features for at in sample], dtype=np.float32)
    mean, spread = seen.mean(axis=0), np.maximum(seen.std(axis=0), 0.25)
    weights = _first_weights(len(mean), chance)
    base = earlier or untrained_ranker(seen)
    if earlier:
        weights = tuple(map(np.zeros_like, weights))

    def unscaled(weights: tuple[Any, ...]) -> Ranker:
        """The weights are learned on standardised features, and served on raw ones."""
        linear, w1, b1, w2, b2, w3, b3 = weights
        centre = mean / spread
        linear, b3 = 0.3 * linear / spread, b3 - 0.3 * centre @ linear
        changes = 0, 0, 0, linear, w1 / spread[:, None], b1 - centre @ w1, w2, b2, w3, b3
        return Ranker._make(map(add, base, changes, strict=True))

    def loss(weights: Any, features: Any, stands_for: Any, answers: Any, importance: Any) -> Any:
        logits = logits_of(unscaled(weights), features.astype(jnp.float32))
        logits = jnp.where(stands_for > 0, logits + jnp.log(stands_for), -1e9)
        logits = jnp.pad(logits, ((0, 0), (0, 1)), constant_values=np.log(MISSES_KEPT))
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, answers)
        linear, w1, _, w2, _, w3, _ = weights
        size = sum((each**2).sum() for each in (linear, w1, w2, w3))
        return (losses * importance).sum() / importance.sum() + schedule.prior * size / count

    steps = max(schedule.epochs * count // BATCH, schedule.fewest_steps)
    rates = optax.warmup_cosine_decay_schedule(0, schedule.learning_rate, steps // 20, steps)
    optimiser = optax.adamw(rates, weight_decay=WEIGHT_DECAY)

    @jax.jit
    def step(weights: Any, state: Any, *batch: Any) -> tuple[Any, Any]:
        updates, state = optimiser.update(jax.grad(loss)(weights, *batch), state, weights)
        return optax.apply_updates(weights, updates), state

    state = jax.jit(optimiser.init)(weights)
    order = np.concatenate([chance.permutation(count) for _ in range(steps * BATCH // count + 1)])
    with progress("Fitting the blend's ranker", steps) as advance:
        for batch in order[: steps * BATCH].reshape(steps, BATCH).tolist():
            weights, state = step(weights, state, *batch_of([examples[at] for at in batch]))
            advance(1)
    return unscaled(tuple(map(np.array, weights)))


def untrained_ranker(seen: np.ndarray) -> Ranker:
    """The odds start in proportion to the first stage's score, and stay in proportion to the sales
    of an item that sells faster than any did in training."""
    doubling = np.log(2, dtype=np.float32) * np.eye(seen.shape[1], dtype=np.float32)
    weights = _first_weights(seen.shape[1], np.random.default_rng())  # for their shapes
    ranges, layers = (seen.min(axis=0), seen.max(axis=0)), map(np.zeros_like, weights[1:])
    return Ranker(*ranges, doubling[SOLD_NOW], doubling[RETRIEVAL_SCORE], *layers)


def _first_weights(features: int, chance: np.random.Generator) -> tuple[np.ndarray, ...]:
    weights = (
        np.zeros(features),
        chance.normal(0, features**-0.5, (features, HIDDEN)),
        np.zeros(HIDDEN),
        chance.normal(0, HIDDEN**-0.5, (HIDDEN, NARROWER)),
        np.zeros(NARROWER),
        chance.normal(0, 0.03, NARROWER),
        np.full(1, 0.5),
    )
    return tuple(array.astype(np.float32) for array in weights)
