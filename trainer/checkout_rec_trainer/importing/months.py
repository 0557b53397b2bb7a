"""Reads months that are spelled out, in the languages of Unicode's locale data."""

import re
from functools import cache

from babel import Locale

from checkout_rec.engine.catalogue.words import folded

# Babel knows hundreds, but the abbreviations of rare ones would only raise doubts.
LANGUAGES = """
    en ar bg ca cs da de el es et fi fr he hi hr hu id is it lt lv ms nb nl pl pt ro ru sk sl sr
    sr_Latn sv sw th tr uk
"""
_WORD = re.compile(r"[^\s\d,./'-]+")
_ENGLISH = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec"


@cache
def _names(language: str) -> tuple[dict[str, str], set[str]]:
    """Each name of a month in English, and the names of weekdays."""
    locale = Locale.parse(language)
    forms = [(use, width) for use in ("format", "stand-alone") for width in ("wide", "abbreviated")]
    months = {
        spelling: _ENGLISH.split()[number - 1]
        for use, width in forms
        for number, name in locale.months[use][width].items()
        for word in _WORD.findall(folded(name))[-1:]
        for spelling in (word, word[:3])
    }
    # A month's first three letters stand for it only if they fit no other month.
    for word in [word for word in months if len(word) > 3]:
        if len({months[other] for other in months if other[:3] == word[:3]}) > 1:
            months.pop(word[:3], None)
    days = (name for use, width in forms for name in locale.days[use][width].values())
    return months, {word for name in days for word in _WORD.findall(folded(name))}


def in_english(texts: list[str], language: str | None = None) -> dict[str, dict[str, str]]:
    """By language, each text with an English month. Only the readings that fit most, each once."""
    readings = {
        each: {text: found for text in texts if (found := _translated(text, each))}
        for each in ([language] if language else LANGUAGES.split())
    }
    most = max(map(len, readings.values()))
    best = {str(found): each for each, found in reversed(readings.items()) if len(found) == most}
    return {each: readings[each] for each in best.values()}


def _translated(text: str, language: str) -> str | None:
    """Other words, such as "de" and weekdays, are dropped."""
    (months, weekdays), text = _names(language), folded(text)
    named = [word for word in _WORD.finditer(text) if word[0] in months]
    if len(named) > 1:
        named = named[1:] if named[0][0] in weekdays else named
    if len(named) != 1:
        return None
    before, after = (
        re.findall(r"\d+", part) for part in (text[: named[0].start()], text[named[0].end() :])
    )
    return " ".join([*before, months[named[0][0]], *after])
