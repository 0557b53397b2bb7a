"""A text for each row, packed in arrays that are saved, checked and shared like any other."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

# No UTF-8 holds this byte, and "surrogateescape" reads and writes it as this character.
_MARK_BYTE, _MARK = 0xFF, "\udcff"
_FEW = 1_000
_READ_ONE_BY_ONE = 64
_BLOCK_ROWS = 8_192


class Texts:
    """A row without text, or past the last, gives ""."""

    def __init__(
        self, packed: np.ndarray, places: np.ndarray, marks: memoryview | None = None
    ) -> None:
        """`packed` has a mark around each entry, and its first is empty. `places` picks entries."""
        self._packed, self._places = packed, places
        # One at a time, a memoryview is read several times as fast as an array.
        self._bytes, self._place_of = packed.data, places.data
        self._marks = marks or _marks_in(packed).data
        # In blocks of rows, since one large dict would hold up tills each time it grows.
        self._edits: dict[int, dict[int, str]] = {}
        self._length = len(places)

    @staticmethod
    def of(texts: Sequence[str | None]) -> Texts:
        return Texts(_packed(["", "", *texts]), np.arange(1, len(texts) + 1, dtype=np.int32))

    @staticmethod
    def saved_in(arrays: Mapping[str, np.ndarray], name: str) -> Texts:
        return Texts(arrays[name], arrays[f"{name}.places"])

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        whole = self.copy()
        return {name: whole._packed, f"{name}.places": whole._places}

    def __reduce__(self) -> tuple[type[Texts], tuple[np.ndarray, ...]]:
        """For the processes of one training, since a memoryview cannot be sent."""
        return Texts, tuple(self.arrays("").values())

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, row: int) -> str:
        if self._edits and row in (edits := self._edits.get(row // _BLOCK_ROWS, {})):
            return edits[row]
        if row >= len(self._place_of):
            return ""
        place, marks = self._place_of[row], self._marks
        return self._bytes[marks[place] + 1 : marks[place + 1]].tobytes().decode()

    def __iter__(self) -> Iterator[str]:
        return iter(self.take(range(len(self))))

    def take(self, rows: Sequence[int]) -> list[str]:
        """Another thread may edit meanwhile."""
        if len(rows) <= _READ_ONE_BY_ONE:
            return [self[row] for row in rows]
        at, texts = np.fromiter(rows, np.int64, len(rows)), []
        for start in range(0, len(at), _BLOCK_ROWS):  # gathering takes 16 bytes for each one read
            texts += self._unpacked(at[start : start + _BLOCK_ROWS])
        if not self._edits:
            return texts
        return [
            edits.get(row, text) if (edits := self._edits.get(row // _BLOCK_ROWS)) else text
            for row, text in zip(rows, texts, strict=True)
        ]

    def edited(self, rows: Sequence[int], texts: Sequence[str | None]) -> Texts:
        """Use what this gives: it is a new object after a large edit."""
        if len(rows) > _FEW:
            return self._with_packed(rows, texts)
        for row, text in zip(rows, texts, strict=True):
            self._length = max(self._length, row + 1)
            self._edits.setdefault(row // _BLOCK_ROWS, {})[row] = text or ""
        return self

    def moved_to(self, rows: np.ndarray) -> Texts:
        """The same texts, the first at `rows[0]` and so on."""
        whole, rows = self.copy(), rows[: len(self)]
        places = np.zeros(rows.max(initial=-1) + 1, np.int32)
        places[rows] = whole._places
        return Texts(whole._packed, places, whole._marks)

    def copy(self) -> Texts:
        return self._with_packed([], [])

    def _unpacked(self, rows: np.ndarray) -> list[str]:
        places, is_packed = np.zeros(len(rows), np.int64), rows < len(self._places)
        places[is_packed] = self._places[rows[is_packed]]
        if not places.any():
            return [""] * len(rows)
        marks = np.asarray(self._marks)
        lengths = marks[places + 1] - marks[places]  # each with the mark before it
        ends = lengths.cumsum()
        gathered = self._packed[np.repeat(marks[places + 1] - ends, lengths) + np.arange(ends[-1])]
        return str(gathered.data, "utf-8", "surrogateescape").split(_MARK)[1:]

    def _with_packed(self, rows: Sequence[int], texts: Sequence[str | None]) -> Texts:
        edits = [each for block in list(self._edits.values()) for each in block.copy().items()]
        at = np.array([*(row for row, _ in edits), *rows], np.int64)
        if not len(at):
            return Texts(self._packed, self._places, self._marks)
        places = np.zeros(max(len(self), int(at.max()) + 1), np.int32)
        places[: len(self._places)] = self._places
        added = _packed([*(text for _, text in edits), *texts])
        # Later entries have higher places, so a row's last edit stays.
        np.maximum.at(places, at, len(self._marks) - 1 + np.arange(len(at), dtype=np.int32))
        marks = np.concatenate([self._marks, len(self._packed) + _marks_in(added)])
        return Texts(np.concatenate([self._packed, added]), places, marks.data)


def _marks_in(packed: np.ndarray) -> np.ndarray:
    return np.flatnonzero(packed == _MARK_BYTE)


def _packed(texts: Iterable[str | None]) -> np.ndarray:
    joined = _MARK.join([text or "" for text in texts] + [""])
    return np.frombuffer(joined.encode("utf-8", "surrogateescape"), np.uint8)
