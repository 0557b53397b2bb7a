"""What a merchandiser may say about offers."""

from functools import reduce
from operator import getitem
from typing import Annotated, Literal, Self, get_args

import orjson
from pydantic import AwareDatetime, Field, ValidationError, model_validator

from checkout_rec.fields import Document, Id, Price, Text

Strategy = Literal["earn", "blend", "ctransrec", "ctransrec+ctrec", "popular"]
STRATEGIES: tuple[str, ...] = get_args(Strategy)
DEFAULT_STRATEGY = "earn"


class Timed(Document):
    starts: AwareDatetime | None = None
    ends: AwareDatetime | None = None

    @model_validator(mode="after")
    def _ends_after_it_starts(self) -> Self:
        if self.starts and self.ends and self.ends <= self.starts:
            raise ValueError("ends must be later than starts")
        return self

    def holds_at(self, time_ms: int) -> bool:
        has_started = not self.starts or self.starts.timestamp() * 1000 <= time_ms
        return has_started and (not self.ends or time_ms < self.ends.timestamp() * 1000)


class Pin(Timed):
    """Offer this item first whenever it is eligible."""

    item_id: Id


class Boost(Timed):
    """Rank an item or a category as if its score were `factor` times what it is."""

    item_id: Id | None = None
    category: Text | None = None
    factor: Annotated[float, Field(ge=0.001, le=1000)]

    @model_validator(mode="after")
    def _names_one_target(self) -> Self:
        if (self.item_id is None) == (self.category is None):
            raise ValueError("a boost needs either item_id or category")
        return self


class StoreRules(Document):
    """An offer must pass both the chain's rules and its store's."""

    default_strategy: Strategy | None = Field(default=None, description="`earn` if absent")
    blocked_items: list[Id] = []
    blocked_categories: list[Text] = []
    allowed_items: list[Id] | None = Field(default=None, description="Within reach of the counter")
    allowed_categories: list[Text] | None = None
    max_price: Price | None = None
    min_score: Annotated[float, Field(ge=0, le=1)] | None = None
    max_passes: Annotated[int, Field(ge=1, le=100)] | None = Field(
        default=None, description="How often a customer may pass over an offer before it rests"
    )
    pins: Annotated[list[Pin], Field(max_length=1000)] = []
    boosts: Annotated[list[Boost], Field(max_length=1000)] = []


class Rules(StoreRules):
    stores: dict[Id, StoreRules] = {}
    allow_restricted: bool = False
    restricted_terms: Annotated[list[Text], Field(max_length=10_000)] | None = Field(
        default=None, description="The shop's own terms, which add to the built-in ones"
    )
    exempt_items: list[Id] = Field(default=[], description="Items that screening blocks by mistake")
    allow_unsold: bool = Field(
        default=False,
        description="Also offer what has stopped selling, or a store does not carry",
    )


def stored_rules(value: bytes | None) -> tuple[Rules, list[str]]:
    """The rules without those that this release does not understand, and where those stood.

    A newer release may have saved them, and the blocks beside them must hold all the same.
    """
    document = orjson.loads(value or b"{}")
    left_out: list[str] = []
    while True:
        try:
            return Rules.model_validate(document), left_out
        except ValidationError as error:
            path = error.errors()[0]["loc"]
            # A pin or a boost goes whole, since it would apply more widely without a condition.
            ends = (at + 1 for at, part in enumerate(path) if isinstance(part, int))
            *parents, last = path = path[: next(ends, None)]
            del reduce(getitem, parents, document)[last]
            left_out.append(".".join(map(str, path)))
