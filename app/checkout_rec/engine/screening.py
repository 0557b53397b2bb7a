"""Recognises what must not be offered by its words: restricted goods, and lines that are not goods.

The words are in screening.toml. An item with no name is judged by its id.
"""

import re
import tomllib
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from importlib.resources import files
from typing import Literal

import numpy as np

from checkout_rec.receipts import category_names

Words = tuple[str, ...]

# Chinese and Japanese are written without spaces, so each of their characters counts as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\W\d_{_UNSPACED}]+|\d+|[{_UNSPACED}]")
_ASCII_WORD = re.compile("[a-z]+|[0-9]+")  # the same, and quicker
_ACCENT = re.compile("[\u0300-\u036f]")
_STROKED = str.maketrans("ŁłØøĐđ", "LlOoDd")  # which Unicode does not take apart
_SIZES = frozenset({"p", "c", "cent", "cents", "ea", "each", "small", "medium", "large"})


def folded(text: str) -> str:
    """In lower case and without accents."""
    if not text.isascii():
        text = _ACCENT.sub("", unicodedata.normalize("NFKD", text)).translate(_STROKED)
    return text.casefold()


@lru_cache(maxsize=16)  # each screen reads the same name in turn
def words_of(text: str) -> Words:
    """Folded and without punctuation. Digits are words of their own."""
    return tuple((_ASCII_WORD if text.isascii() else _WORD).findall(folded(text)))


class _Phrases:
    """Finds phrases, and their English plurals, by one look-up a word however many there are."""

    def __init__(self, phrases: Iterable[str]) -> None:
        self.spelling: dict[Words, str] = {}
        self.lengths: dict[str, set[int]] = defaultdict(set)
        for phrase in phrases:
            if words := words_of(phrase):
                last = words[-1]
                plural = re.sub("(?<=[^aeiou])y$", "ie", re.sub("(s|x|ch|sh)$", r"\1e", last)) + "s"
                for form in (words, (*words[:-1], plural)):
                    self.spelling[form] = phrase
                    self.lengths[form[0]].add(len(form))

    def find(self, words: Words) -> Iterator[tuple[str, range]]:
        for start, word in enumerate(words):
            for length in self.lengths.get(word, ()):
                if phrase := self.spelling.get(words[start : start + length]):
                    yield phrase, range(start, start + length)


class _Group:
    def __init__(self, label: str | None, lists: dict[str, list[str]]) -> None:
        self.label = label
        self.terms, self.names, self.categories, self.harmless, self.unless = (
            _Phrases(lists.get(key, ()))
            for key in ("terms", "names", "categories", "harmless", "unless")
        )

    def match(self, words: Words, *, is_name: bool) -> str | None:
        core = tuple(word for word in words if not word.isdigit() and word not in _SIZES)
        if core in (self.names if is_name else self.categories).spelling:
            return self.label
        excused = {place for _, places in self.harmless.find(words) for place in places}
        for term, places in self.terms.find(words):
            if not excused.issuperset(places) and not any(self.unless.find(words)):
                return self.label or term
        return None


class Screen:
    """One section of screening.toml, or a shop's own terms in its place."""

    def __init__(
        self, section: Literal["restricted", "not_goods"], terms: Iterable[str] | None = None
    ) -> None:
        self._section, self._terms = section, terms
        self._match_category = lru_cache(maxsize=100_000)(self._match_categories)

    def match(
        self,
        name: str | None,
        category: str | None,
        other_names: Sequence[str] = (),
        other_categories: Sequence[str] = (),
    ) -> str | None:
        """The group, or the shop's own term, that the item falls under by any of its wordings."""
        found = self._match_category(category) if category else None
        found = found or self._match_words(words_of(name or ""), is_name=True)
        for other in other_names:
            found = found or self._match_words(words_of(other), is_name=True)
        for other in other_categories:
            found = found or self._match_category(other)
        return found

    def _match_categories(self, cell: str) -> str | None:
        found = (self._match_words(words_of(name), is_name=False) for name in category_names(cell))
        return next(filter(None, found), None)

    def _match_words(self, words: Words, *, is_name: bool) -> str | None:
        groups = self.groups_by_word
        if groups.keys().isdisjoint(words):
            return None
        for word in words:
            for group in groups.get(word, ()):
                if found := group.match(words, is_name=is_name):
                    return found
        return None

    @cached_property
    def groups_by_word(self) -> dict[str, list[_Group]]:
        """A group is tried only on text that holds the longest word of one of its phrases."""
        index = defaultdict(list)
        for group in self._groups():
            phrases = *group.terms.spelling, *group.names.spelling, *group.categories.spelling
            for word in {max(words, key=len) for words in phrases}:
                index[word].append(group)
        return index

    def _groups(self) -> Iterator[_Group]:
        built_in = _word_lists()[self._section]
        if self._terms is None:
            yield from (_Group(label, lists) for label, lists in built_in.items())
            return
        # A shop that lists "beer" does not mean root beer, so known terms keep their excuses.
        own = {words_of(term): term for term in self._terms}
        for lists in built_in.values():
            known = [own.pop(words) for words in map(words_of, lists["terms"]) if words in own]
            yield _Group(None, lists | {"terms": known, "names": [], "categories": []})
        yield _Group(None, {"terms": list(own.values())})


def any_matches(
    screens: tuple[Screen, ...],
    names: Sequence[str],
    categories: Sequence[str],
    other_names: Sequence[Sequence[str]],
    other_categories: Sequence[Sequence[str]],
) -> np.ndarray:
    """For each item, whether a screen matches it. Most are passed at a glance."""
    telling_words = _telling_words(screens)
    doubted = {
        text
        for text in {*names, *categories}
        if not telling_words.isdisjoint(words_of.__wrapped__(text))
    }
    items = zip(names, categories, other_names, other_categories, strict=True)
    verdicts = (
        (item[0] in doubted or item[1] in doubted or item[2] or item[3])
        and any(screen.match(*item) for screen in screens)
        for item in items
    )
    return np.fromiter(map(bool, verdicts), bool, len(names))


@lru_cache(maxsize=4)
def _telling_words(screens: tuple[Screen, ...]) -> set[str]:
    return {word for screen in screens for word in screen.groups_by_word}


@lru_cache
def _word_lists() -> dict[str, dict[str, dict[str, list[str]]]]:
    return tomllib.loads(files(__package__).joinpath("screening.toml").read_text(encoding="utf-8"))


def built_in_terms() -> list[str]:
    """The restricted terms, for a shop to start its own list from."""
    return [term for lists in _word_lists()["restricted"].values() for term in lists["terms"]]


NOT_GOODS = Screen("not_goods")
_RESTRICTED = Screen("restricted")


def restricted_by(terms: list[str] | None) -> Screen:
    """The screen for a shop's own terms, or the built-in one."""
    return _RESTRICTED if terms is None else Screen("restricted", terms)


@lru_cache(maxsize=10_000)  # categories recur
def is_text(cell: str | None) -> bool:
    """Words rather than a code such as 130204 or SKU-0017."""
    return cell is not None and sum(map(str.isalpha, cell)) > max(sum(map(str.isdigit, cell)), 1)
