import math
from dataclasses import replace

import numpy as np
import pytest

from checkout_rec.engine.history.record import erased_record
from checkout_rec.engine.request import Request
from checkout_rec.errors import UserError
from checkout_rec.models.ranker import log_odds_of
from checkout_rec.models.saved import Model
from checkout_rec.rules import STRATEGIES
from checkout_rec_trainer.fitting.ranker import logits_of


def test_the_blend_offers_a_planted_complement_and_names_its_cart_item(till):
    offer = till.offers(["spaghetti"], n=1)[0]

    assert (offer.item_id, offer.reason, offer.cart_item) == (
        "tomato-sauce",
        "goes_with",
        "spaghetti",
    )


def test_an_item_that_the_model_never_saw_is_offered_once_it_sells(till):
    for other in till.ids(n=60):
        till.sell(["novelty", other])

    reasons = {offer.item_id: offer.reason for offer in till.offers(["bananas"], n=5)}
    assert reasons["novelty"] == "trending"


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_only_new_leaves_out_all_that_the_customer_has_bought(till, strategy):
    usual = till.ids(n=30)
    till.sell(usual, customer="ann", times=3)

    offered = till.ids(customer="ann", n=20, only_new=True, strategy=strategy)

    assert len(offered) == 20
    assert not set(offered) & set(usual)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("cart", [[], ["unheard-of"], ["bananas"]])
def test_scores_are_probabilities_in_order_even_decades_later(till, strategy, cart):
    till.sell(["whole-milk", "bananas"], customer="ann")

    for customer in ("ann", None):
        offers = till.offers(cart, n=10, customer=customer, day=9_000, strategy=strategy)
        scores = [offer.score for offer in offers]
        assert len(scores) == 10
        assert strategy == "earn" or scores == sorted(scores, reverse=True)
        assert 0 < scores[0] <= 1


def test_a_monthly_purchase_is_not_offered_the_day_after_but_is_when_overdue(till):
    item = "mint-toothpaste"
    for day in range(-150, 1, 30):
        till.sell([item, "bananas"], customer="ann", day=day)

    def reasons(day, n):
        offers = till.offers(customer="ann", day=day, n=n, strategy="ctransrec+ctrec")
        return {offer.item_id: offer.reason for offer in offers}

    assert item not in reasons(1, 20)
    assert reasons(33, 3)[item] == "due"


def test_an_erased_customers_vectors_are_not_used(till, trained):
    model, sales = trained
    ask = Request(
        int(sales.customer_keys[0]), "", ["bananas"], 5, till.start_ms, strategy="ctransrec"
    )

    def offers(ask, erased_ms):
        return till.engine.recommend(ask, erased_record(erased_ms)).offers

    stranger = offers(ask._replace(customer=None), None)
    assert offers(ask, model.trained_at_ms + 1) == stranger != offers(ask, None)


def test_the_served_ranker_is_the_trained_one(trained):
    ranker = trained[0].ranker
    features = np.random.default_rng(0).normal(0, 6, (37, len(ranker.low))).astype(np.float32)
    weights = np.exp(np.asarray(logits_of(ranker, features), float))

    expected = np.log(weights / (1 + weights.sum() - weights))
    np.testing.assert_allclose(log_odds_of(ranker, features), expected, atol=2e-3)


def test_a_model_with_nan_a_missing_part_or_a_later_format_is_refused(trained):
    model = trained[0]
    manifest, arrays = model.to_bundle({})
    poisoned = replace(model, mixture=model.mixture * math.nan).to_bundle({})

    for bundle, cause in [
        (poisoned, "NaN or infinity in mixture"),
        ((manifest, {k: v for k, v in arrays.items() if k != "ranker.w2"}), "lacks 'ranker.w2'"),
        ((manifest | {"format": 3}, arrays), "format 3"),
    ]:
        with pytest.raises(UserError, match=cause):
            Model.from_bundle("v", *bundle)


def test_without_a_history_there_is_nothing_for_ctrec_to_rerank(till):
    both, alone = (till.offers(["spaghetti"], strategy=s) for s in ("ctransrec+ctrec", "ctransrec"))

    assert both == alone


def test_the_explanation_names_a_pin_that_cannot_be_offered(till):
    till.rule(pins=[{"item_id": "lager"}, {"item_id": "bananas"}])

    explained = till.engine.explain(Request(None, "s", [], 1, till.start_ms), None)

    assert explained["ineligible_pins"] == ["lager"]
    assert explained["items"][0]["item_id"] == "bananas"
