"""Tells whoever imports or trains which items are kept out of offers by their words."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from checkout_rec.catalogue import Aliases, Listing
from checkout_rec.engine.screening import NOT_GOODS, is_text, restricted_by
from checkout_rec.rules import Rules

_EXAMPLES = 3


class Described(NamedTuple):
    item_id: str
    name: str | None
    category: str | None
    other_names: Sequence[str] = ()
    other_categories: Sequence[str] = ()


@dataclass(frozen=True)
class Matches:
    items: int
    examples: list[str]


@dataclass(frozen=True)
class Screening:
    restricted: dict[str, Matches]
    not_goods: dict[str, Matches]
    items_without_text: int

    def sentences(self) -> list[str]:
        """For a terminal. They hold the shop's own words, so print them through `printable`."""
        kinds = {"Restricted": self.restricted, "Not goods": self.not_goods}
        said = [
            f"{kind}, kept out of offers: {group} ({found.items:,}): {'; '.join(found.examples)}"
            + "; …" * (found.items > _EXAMPLES)
            for kind, groups in kinds.items()
            for group, found in groups.items()
        ]
        if self.items_without_text:
            said.append(
                f"Items with no name or category to judge by: {self.items_without_text:,}. "
                "Name them with `checkout-rec catalogue import`, or block restricted ones by id."
            )
        return said


def screen_items(items: Iterable[Described], rules: Rules | None = None) -> Screening:
    screens = restricted_by(rules.restricted_terms if rules else None), NOT_GOODS
    exempt = set(rules.exempt_items if rules else ())
    matched: list[dict[str, list[str]]] = [defaultdict(list) for _ in screens]
    without_text = 0
    for item_id, name, category, other_names, other_categories in items:
        label = name or item_id
        without_text += not (is_text(category) or is_text(label))
        for screen, groups in zip(screens, matched, strict=True):
            group = screen.match(label, category, other_names, other_categories)
            if group and item_id not in exempt:
                groups[group].append(label)
    restricted, not_goods = (
        {
            group: Matches(len(labels), list(dict.fromkeys(labels))[:_EXAMPLES])
            for group, labels in sorted(groups.items())
        }
        for groups in matched
    )
    return Screening(restricted, not_goods, without_text)


def as_listed(
    items: Iterable[Described],
    catalogue: Iterable[Listing],
    *,
    with_unsold: bool = False,
) -> Iterator[Described]:
    """The items with the catalogue's words in place of their receipts'."""
    listed = {item.item_id: item for item in catalogue}
    aliases, unsold = Aliases(listed.values()), dict(listed)
    for item in items:
        if entry := listed.get(aliases(item.item_id)):
            unsold.pop(entry.item_id, None)
            if entry.name:
                item = item._replace(name=entry.name, other_names=())
            if entry.category:
                item = item._replace(category=entry.category, other_categories=())
        yield item
    if with_unsold:
        yield from (Described(item.item_id, item.name, item.category) for item in unsold.values())
