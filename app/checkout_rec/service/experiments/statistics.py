"""Intervals that hold however often one looks, and that treat a customer as one observation.

They are the asymptotic confidence sequences of Waudby-Smith, Arbour, Sinha, Kennedy and Ramdas,
around a cluster-robust standard error. SciPy is slow to load, so import this off the event loop.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

ALPHA = 0.05
SPLIT_ALPHA = 0.001
# With fewer units than this in an arm, its mean is too far from normal to give an interval.
FEWEST_UNITS = 100
# The sequence is at its tightest around this effective size. It is fixed before any data is seen.
TIGHTEST_AT = 2_000
_UNSEEN_PURCHASES = 2
_SPLIT_PRIOR = 100  # as sure of the planned split as if it had been seen in this many units


class Mean(NamedTuple):
    value: float
    variance: float  # of the value
    size: float  # how many were averaged
    units: int


class Interval(NamedTuple):
    estimate: float
    low: float | None
    high: float | None


def mean_of(totals: np.ndarray, counts: np.ndarray) -> Mean | None:
    """Σ totals / Σ counts, given one total and one count for each independent unit."""
    units, count = int(np.count_nonzero(counts)), float(counts.sum())
    if not units:
        return None
    value = float(totals.sum()) / count
    squares = float(np.square(totals - value * counts).sum())
    return Mean(value, squares / count**2 * units / max(units - 1, 1), count, units)


def with_unseen_purchases(mean: Mean, square: float) -> Mean:
    """For a measure that is nearly always zero, whose few values would understate its spread.

    `square` is the mean square of one that is not zero.
    """
    return mean._replace(variance=mean.variance + _UNSEEN_PURCHASES * square / mean.size**2)


def adjusted(values: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """Less what earlier spending predicts, which no arm can have caused (CUPED). The mean stays.

    `earlier` is 0 where it is unknown.
    """
    predictors = np.column_stack([earlier, earlier > 0]).astype(float)
    predictors -= predictors.sum(axis=0) / max(len(values), 1)
    slopes = np.linalg.lstsq(predictors.T @ predictors, predictors.T @ values)[0]
    return values - predictors @ slopes


def standard_errors(count: float, other_count: float, alpha: float) -> float:
    """Half an interval's width, in standard errors: about 3, where one look would need 1.96."""
    rho_squared = (-special.lambertw(-(alpha**2) / math.e, -1).real - 1) / TIGHTEST_AT
    spread = rho_squared / (1 / count + 1 / other_count)
    return math.sqrt((1 + 1 / spread) * math.log((1 + spread) / alpha**2))


def compare(arm: Mean, baseline: Mean, alpha: float) -> tuple[Interval, Interval | None]:
    """The difference, and the same as a fraction of the baseline, by the delta method."""
    is_sound = min(arm.units, baseline.units) >= FEWEST_UNITS
    width = standard_errors(arm.size, baseline.size, alpha)

    def around(estimate: float, variance: float) -> Interval:
        if not is_sound:
            return Interval(estimate, None, None)
        margin = width * math.sqrt(variance)
        return Interval(estimate, estimate - margin, estimate + margin)

    difference = around(arm.value - baseline.value, arm.variance + baseline.variance)
    if baseline.value <= 0:
        return difference, None
    ratio = arm.value / baseline.value
    # Where the ratio is below 1, the variance at "no lift" is the larger, and so the safer.
    variance = (arm.variance + max(ratio, 1) ** 2 * baseline.variance) / baseline.value**2
    return difference, around(ratio - 1, variance)


def split_p_value(units: np.ndarray, shares: np.ndarray) -> float:
    """How plausible the arms' sizes are: a Dirichlet-multinomial test that allows for peeking."""
    prior = _SPLIT_PRIOR * shares
    any_split = (special.gammaln(prior + units) - special.gammaln(prior)).sum() - (
        special.gammaln(prior.sum() + units.sum()) - special.gammaln(prior.sum())
    )
    return math.exp(min(special.xlogy(units, shares).sum() - any_split, 0))


def detectable(variance: float, count: float, other_count: float, power: float) -> float:
    """The smallest true difference whose interval excludes zero with the given probability."""
    errors = standard_errors(count, other_count, ALPHA) + float(special.ndtri(power))
    return errors * math.sqrt(variance)
