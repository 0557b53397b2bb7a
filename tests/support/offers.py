"""A till that talks to an `Activity` as the service does, and names the offer itself."""

import asyncio

from checkout_rec.clock import now_ms
from checkout_rec.engine.request import Answer, Offer
from checkout_rec.ids import customer_key
from checkout_rec.service.serving.activity import Activity
from checkout_rec.service.sync.starts import appraiser_for
from checkout_rec.stores.connect import installation_secret
from tests.support.stores import NOON_MS, receipt


async def eventually(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.02)


class Till:
    def __init__(self, store, settings, secret):
        self.store, self.secret = store, secret
        self.activity = Activity(store, settings, appraiser_for(store, settings))

    @staticmethod
    async def at(store, settings):
        till = Till(store, settings, await installation_secret(store))
        await till.activity.refresh_experiment()
        return till

    async def ask(
        self, receipt_id, item="tea", *, customer=None, store="s1", lane=None, at=NOON_MS, **options
    ):
        """Gives the arm's name."""
        key = customer_key(self.secret, customer) if customer else None
        sale = self.activity.open(store, receipt_id, lane, key, at, **options)
        if sale.claiming:
            await sale.claiming
        offers = [Offer(item, item.title(), 0.5, "popular", None, 1.5, None)] if item else []
        self.activity.offered(sale, Answer("blend", offers))
        return sale.arm and sale.arm.name

    async def pay(self, receipt_id, *items, offer=None, at=NOON_MS, **fields):
        paid = receipt(receipt_id, *items, time_ms=at, **fields)._replace(arrived_ms=now_ms())
        commit = await self.store.commit(paid)
        if commit.status == "recorded":
            if offer:
                await self.ask(receipt_id, offer, at=at, after_payment=True, **fields)
            self.activity.paid(paid)
        await asyncio.sleep(0.002)  # whatever comes next is later
