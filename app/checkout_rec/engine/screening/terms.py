"""Judges a name or a category by its words, in every listed language at once.

Each text is judged alone, so that one wording of an item can never clear another.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

from checkout_rec.engine.screening import measures, vocabulary
from checkout_rec.engine.screening.phrases import PhraseIndex
from checkout_rec.engine.screening.reading import Hit, Reading
from checkout_rec.engine.screening.tokens import tokens_of
from checkout_rec.receipts import category_names

_SCREENED = ("restricted", "not_goods")
_PATH_SEPARATOR = re.compile(r"[>›»:\\]")
_LIST_SEPARATOR = re.compile(
    r"[/&;、・]|,(?!\d)| [-+] | (?=(?:and|und|et|en|och|og|[eiyи]) )", re.I
)


class Match(NamedTuple):
    kind: Literal["restricted", "not_goods"]
    group: str
    term: str  # the words that matched, for showing to a merchandiser


def matches_in_name(text: str) -> tuple[Match, ...]:
    """At most one match of each kind, and none for ordinary goods."""
    tokens = tokens_of(text)
    evidence = vocabulary.evidence(*_SCREENED).find(tokens)
    if not evidence and measures.UNITS.isdisjoint(tokens):
        return ()
    reading = Reading(text, tokens, _SCREENED, evidence)
    return _one_of_each_kind([*_matches(reading, _name_hits(reading)), *_measured(reading)])


@lru_cache(maxsize=100_000)  # categories recur
def matches_in_category(cell: str) -> tuple[Match, ...]:
    """The same for a category cell, which may hold several names separated by |."""
    levels = (level for name in category_names(cell) for level in _PATH_SEPARATOR.split(name))
    readings = (_read(level, _SCREENED) for level in levels)
    return _one_of_each_kind(
        match for reading in readings for match in _matches(reading, _category_hits(reading))
    )


def is_mixed_category(name: str) -> bool:
    """Whether it is a general one, such as Drinks, with restricted and ordinary goods together."""
    reading = _read(_PATH_SEPARATOR.split(name)[-1], ("mixed",))
    everywhere = range(len(reading.tokens))
    return any(reading.says_nothing_else(entry, everywhere) for entry, _, _ in reading.evidence)


def is_plainly_ordinary(name: str) -> bool:
    """Whether it is surely unrestricted, as tonic is, even when filed among restricted goods."""
    if any(match.kind == "restricted" for match in matches_in_name(name)):
        return False
    return any(_name_hits(_read(name, ("ordinary",))))


def built_in_terms() -> list[str]:
    """The plain English restricted terms, for display."""
    return vocabulary.plain_terms("english", "restricted")


class OwnTerms:
    """A shop's own restricted terms: whole words and phrases, with no wildcards."""

    def __init__(self, terms: Iterable[str]) -> None:
        phrases = ((tokens_of(term), term) for term in terms)
        self._index = PhraseIndex((tokens, term) for tokens, term in phrases if tokens)

    def match(self, text: str) -> Match | None:
        for term, start, end in self._index.find(tokens_of(text)):
            # A shop that lists "beer" does not mean root beer, so known terms keep their excuses.
            group = _built_in_group(term)
            if group is None or not _read(text, _SCREENED).is_excused(group, start, end):
                return Match("restricted", "own terms", term)
        return None


@lru_cache(maxsize=10_000)
def _built_in_group(term: str) -> str | None:
    reading = _read(term, _SCREENED)
    for entry, start, end in _name_hits(reading):
        if (entry.kind, entry.role, end - start) == ("restricted", "terms", len(reading.tokens)):
            return entry.group
    return None


def _read(text: str, kinds: tuple[str, ...]) -> Reading:
    tokens = tokens_of(text)
    return Reading(text, tokens, kinds, vocabulary.evidence(*kinds).find(tokens))


def _name_hits(reading: Reading) -> Iterator[Hit]:
    for entry, start, end in reading.evidence:
        if entry.role == "names":
            counts = reading.says_nothing_else(entry, range(len(reading.tokens)))
            counts = counts or reading.has_context(entry.group, start, end)
        elif entry.role == "endings":
            counts = reading.says_nothing_else(entry, range(end, len(reading.tokens)))
        else:
            counts = entry.role == "terms"
        if counts and not reading.is_excused(entry.group, start, end):
            yield entry, start, end


def _category_hits(reading: Reading) -> Iterator[Hit]:
    lengths = (len(tokens_of(part)) for part in _LIST_SEPARATOR.split(reading.text))
    parts = [range(*ends) for ends in pairwise(accumulate(lengths, initial=0))]
    everywhere = range(len(reading.tokens))
    for entry, start, end in reading.evidence:
        if entry.role in ("names", "endings") or reading.is_harmless(entry.group, start, end):
            continue
        if entry.kind == "not_goods":
            # "Discount groceries" and "Flowers & gift cards" hold goods.
            counts = reading.says_nothing_else(entry, everywhere)
        else:
            # "Beer & alcohol-free" holds beer: an excuse reaches only its own part of a list.
            part = next((part for part in parts if start in part), everywhere)
            counts = entry.role == "terms" or reading.says_nothing_else(entry, part)
            counts = counts and not reading.has(entry.group, "unless", part)
        if counts:
            yield entry, start, end


def _matches(reading: Reading, hits: Iterable[Hit]) -> Iterator[Match]:
    """The longest first, since "alcohol tax" says more than "alcohol"."""
    for entry, start, end in sorted(hits, key=lambda hit: hit[1] - hit[2]):
        term = reading.wording(start, end)
        yield Match("restricted" if entry.kind == "restricted" else "not_goods", entry.group, term)


def _measured(reading: Reading) -> Iterator[Match]:
    if measures.UNITS.isdisjoint(reading.tokens):
        return
    suggests_drink = any(entry.group == "alcohol" for entry, _, _ in reading.evidence)
    is_reduction = reading.has("discounts", "terms")
    for measure in measures.measures_in(reading.tokens, suggests_drink=suggests_drink):
        group = measure.group
        is_explained = reading.has(group, "unless") or reading.has(group, "unless_measure")
        if measure.is_certain or not (is_explained or is_reduction):
            yield Match("restricted", group, reading.wording(measure.start, measure.end))


def _one_of_each_kind(matches: Iterable[Match]) -> tuple[Match, ...]:
    first: dict[str, Match] = {}
    for match in matches:
        first.setdefault(match.kind, match)
    return tuple(first[kind] for kind in _SCREENED if kind in first)
