"""What items are called, by row. The catalogue wins over receipts, and a later receipt over others.

Everything else that has been said of an item is kept too, since it must go on blocking it.
"""

from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np
import orjson

from checkout_rec.catalogue import with_wording
from checkout_rec.models.texts import Texts


class Wording:
    """One field, such as the name."""

    def __init__(self, latest: Texts | None = None, others: Texts | None = None) -> None:
        self._listed = Texts.of([])
        self._latest = latest or Texts.of([])
        self._others = others or Texts.of([])  # JSON lists

    @staticmethod
    def of(latest: Sequence[str | None], others: Mapping[int, list[str]]) -> Wording:
        lists = [_as_json(reduce(with_wording, texts, [])) for texts in others.values()]
        return Wording(Texts.of(latest), Texts.of([]).edited(list(others), lists))

    @staticmethod
    def saved_in(arrays: Mapping[str, np.ndarray], name: str, rows: np.ndarray) -> Wording:
        """`rows` are where the saved ones are now."""
        parts = name, f"{name}.others"
        return Wording(*(Texts.saved_in(arrays, part).moved_to(rows) for part in parts))

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        """What receipts have said."""
        return self._latest.arrays(name) | self._others.arrays(f"{name}.others")

    def __getitem__(self, row: int) -> str | None:
        return self._listed[row] or self._latest[row] or None

    def take(self, rows: Sequence[int]) -> list[str]:
        """Quicker than one by one. What is missing is ""."""
        latest = self._latest.take(rows)
        if not self._listed:
            return latest
        return [one or other for one, other in zip(self._listed.take(rows), latest, strict=True)]

    def every(self, rows: Sequence[int]) -> list[tuple[str, ...]]:
        """Each row's distinct wordings, the one that is shown first."""
        return list(map(_distinct, *self._parts(rows), strict=True))

    def grouped(self, rows: Sequence[int]) -> tuple[list[tuple[str, tuple[str, ...]]], list[int]]:
        """For wordings that recur: each distinct pair of `take` and `every`, and each row's."""
        numbers: dict[tuple[str, ...], int] = {}
        parts = zip(*self._parts(rows), strict=True)
        places = [numbers.setdefault(each, len(numbers)) for each in parts]
        return [(each[0] or each[1], _distinct(*each)) for each in numbers], places

    def _parts(self, rows: Sequence[int]) -> list[list[str]]:
        return [texts.take(rows) for texts in (self._listed, self._latest, self._others)]

    def differs(self, row: int, text: str | None) -> bool:
        return bool(text) and text != self._latest[row]

    def hear(self, row: int, text: str | None, is_latest: bool = False) -> bool:
        """Takes what a receipt says, and gives whether that is news."""
        if not text or text == (latest := self._latest[row]):
            return False
        if is_latest or not latest:
            self._latest = self._latest.edited([row], [text])
            self.remember(row, latest)
            return True
        return self.remember(row, text)

    def remember(self, row: int, text: str) -> bool:
        others = orjson.loads(self._others[row] or "[]")
        if (more := with_wording(others, text)) is not others:
            self._others = self._others.edited([row], [_as_json(more)])
        return more is not others

    def inherit(self, row: int, source: int) -> None:
        self.hear(row, self._latest[source])
        for text in self.every([source])[0]:
            self.remember(row, text)

    def set_listed(self, rows: Sequence[int], texts: Sequence[str | None]) -> None:
        self._listed = self._listed.edited(rows, texts)


def _distinct(listed: str, latest: str, others: str) -> tuple[str, ...]:
    if others:
        return tuple(dict.fromkeys(filter(None, (listed, latest, *orjson.loads(others)))))
    if listed and latest and listed != latest:
        return listed, latest
    return (listed or latest,) if listed or latest else ()


def _as_json(texts: list[str]) -> str:
    return orjson.dumps(texts).decode()
