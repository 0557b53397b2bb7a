import json
from dataclasses import replace

import numpy as np
import pytest

from checkout_rec.errors import UserError
from checkout_rec_trainer.archive.shop import Shop
from checkout_rec_trainer.backtesting.backtest import MISS, Answers, Backtest
from checkout_rec_trainer.fitting import pipeline, stages
from checkout_rec_trainer.fitting.promotion_check import compare
from checkout_rec_trainer.fitting.stages import LIVE, Trained
from tests.support.server import Installation


def contest(model, new_hits, live_hits, questions=1_000):
    def answers(hits):
        return Answers(ranks=np.where(np.arange(questions) < hits, 0, MISS).tolist())

    numbers = list(range(questions))
    both = {"blend": answers(new_hits), LIVE: answers(live_hits)}
    return Trained(model, {}, Backtest(both, times_ms=numbers[::-1], units=numbers))


@pytest.mark.parametrize(
    ("new_hits", "live_newest_ms", "passes", "says"),
    [
        (60, -1, False, "0.060 and the live model's 0.100"),
        (96, -1, True, "0.096"),
        (0, 900, True, "Only 99 receipts"),
        (0, None, True, "no live model"),
    ],
)
def test_only_a_clear_loss_on_receipts_new_to_both_fails(
    trained, new_hits, live_newest_ms, passes, says
):
    passed, verdict = compare(contest(trained[0], new_hits, 100), live_newest_ms)

    assert passed is passes
    assert says in verdict


@pytest.fixture
def retraining(trained_home, trained, tmp_path, monkeypatch):
    """An installation whose next fit is whatever `fits` is given."""

    def fits(result):
        result.facts = installation.models.manifest(installation.models.current().version)
        monkeypatch.setattr(pipeline, "fit_model", lambda *_: result)

    installation = Installation.copy_of(trained_home, tmp_path)
    return installation, fits


def test_a_worse_model_is_stored_but_not_made_current(retraining, trained):
    (installation, fits), loser = retraining, contest(trained[0], 10, 100)
    live = installation.models.current()
    loser.backtest.times_ms = [int(trained[1].time_ms[-1]) + 1] * 1_000
    fits(loser)

    with pytest.raises(UserError, match=r"clearly worse.*models use"):
        installation.invoke("train")

    assert installation.models.current() == live
    assert len(installation.models.versions()) == 2


def test_a_broken_model_is_not_stored(retraining, trained):
    (installation, fits), model = retraining, trained[0]
    fits(Trained(replace(model, ctransrec=model.ctransrec._replace(p=model.ctransrec.p * np.nan))))

    with pytest.raises(UserError, match="NaN"):
        installation.invoke("train")

    assert len(installation.models.versions()) == 1


def test_a_rollback_holds_through_training_until_it_is_released(retraining, trained):
    installation, fits = retraining
    first = installation.models.current().version
    fits(Trained(trained[0]))
    installation.invoke("train")
    installation.invoke("models", "rollback")

    assert not json.loads(installation.invoke("train", "--json"))["current"]
    assert installation.models.current().version == first

    installation.invoke("models", "release")
    newest = json.loads(installation.invoke("train", "--json"))["version"]
    assert installation.models.current().version == newest


def test_a_hold_made_in_the_last_moment_of_publishing_wins(retraining, trained, monkeypatch):
    installation, fits = retraining
    live, confirm_turn = installation.models.current().version, Shop.confirm_turn
    fits(Trained(trained[0]))

    def hold_once_published(shop):
        if len(installation.models.versions()) == 2:
            installation.models.use(live, hold=True)
        confirm_turn(shop)

    monkeypatch.setattr(Shop, "confirm_turn", hold_once_published)
    outcome = json.loads(installation.invoke("train", "--json"))

    assert installation.models.current() == (live, True)
    assert not outcome["current"]
    assert f"{live} is held" in outcome["verdict"]


def test_a_seed_repeats_exactly_and_the_live_model_answers_the_same_questions(trained):
    model, sales = trained
    options = stages.Options(threads=1, epochs=1)

    first, second = (stages.fit_model(sales, options, live) for live in (model, None))

    assert len(first.backtest.ranks(LIVE)) == len(first.backtest) > 30
    (_, these), (_, those) = first.model.to_bundle({}), second.model.to_bundle({})
    assert these.keys() == those.keys()
    for name in these:
        np.testing.assert_array_equal(these[name], those[name], name)
