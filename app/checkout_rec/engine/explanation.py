"""The facts behind an offer, in a merchandiser's terms."""

from typing import Any

import numpy as np

from checkout_rec.engine.blend import candidates_of
from checkout_rec.engine.gathering import beliefs_in
from checkout_rec.engine.scene import Request, Scene
from checkout_rec.engine.signals import SOURCES
from checkout_rec.models.context import DAY, SEASON

# How the first stage's sources are summed for people.
EVIDENCE = {
    "history": ("own", "own_recent", "own_similar", "own_alike"),
    "cart": ("companion", "live_pair", "live_similar", "live_fresh", "sibling"),
    "taste": ("taste", "embedded"),
    "selling": ("selling",),
}


def facts_about(scene: Scene, request: Request, rows: list[int]) -> list[dict[str, Any]]:
    past, counts = request.past, scene.live.counts
    own = {row: at for at, row in enumerate(past.rows.tolist())}
    evidence = _evidence(scene, request, rows)
    shares = counts.items[rows, : SEASON + 1] / (counts.receipts[: SEASON + 1] + 1e-30)
    described = []
    for row, share in zip(rows, shares.round(5).tolist(), strict=True):
        at = own.get(row)
        times = 0 if at is None else int(past.purchases[at])
        described.append(
            {
                "category": scene.items.cells[row],
                "times_bought": times,
                "days_since_bought": round(float(request.day - past.last[at]), 1)
                if times
                else None,
                "usual_gap_days": (
                    round(float(past.last[at] - past.first[at]) / (times - 1), 1)
                    if times > 1
                    else None
                ),
                "share_of_receipts_today": share[DAY],
                "share_of_receipts_usually": share[SEASON],
                "evidence": evidence.get(row),
            }
        )
    return described


def ineligible_pins(scene: Scene, request: Request) -> list[str]:
    pinned = np.array(request.policy.pushes_at(request.ask.at_ms).pinned, np.int32)
    return scene.items.ids.take(np.delete(pinned, scene.eligible(request, pinned)).tolist())


def _evidence(scene: Scene, request: Request, rows: list[int]) -> dict[int, dict[str, float]]:
    """For each row that the blend proposes, the share of its belief from each kind of source."""
    if not scene.model:
        return {}
    end = candidates_of(scene, scene.model, request, request.policy.shortlist).proposed
    proposed = scene.scratch.signals[len(request.cart) : end]
    kinds = np.array([[name in kind for kind in EVIDENCE.values()] for name in SOURCES], float)
    return {
        row: dict(zip(EVIDENCE, (belief / (belief.sum() + 1e-30)).round(3).tolist(), strict=True))
        for row in rows
        for belief in (beliefs_in(proposed, row) * scene.model.mixture) @ kinds
    }
