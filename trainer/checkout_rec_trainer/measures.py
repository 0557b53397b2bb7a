"""Prints a backtest's measures as a table."""

from typing import Any

from checkout_rec.cli.output import print_table

MEASURES = ("hit@1", "hit@10", "ndcg@10", "new_item_hit@10")


def print_measures(by_strategy: dict[str, dict[str, Any]]) -> None:
    has_coverage = all("coverage" in measures for measures in by_strategy.values())
    rows = (
        [name, *(measure_text(measures, measure) for measure in MEASURES)]
        + [margin_text(measures)]
        + ([f"{measures['coverage']:.1%}"] if has_coverage else [])
        for name, measures in by_strategy.items()
    )
    print_table(["strategy", *MEASURES, "margin/1,000"] + ["coverage"] * has_coverage, rows)


def measure_text(measures: dict[str, Any], measure: str) -> str:
    if measures[measure] is None:
        return "-"
    return "{:.3f} ({:.3f}-{:.3f})".format(measures[measure], *measures["intervals"][measure])


def margin_text(measures: dict[str, Any]) -> str:
    margin = measures.get("margin_on_hits")
    return "-" if margin is None else f"{margin:,.0f}"
