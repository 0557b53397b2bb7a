"""What items are called, by row. The catalogue wins over receipts."""

from collections.abc import Sequence

from checkout_rec.catalogue import CatalogueItem
from checkout_rec.models.texts import Texts


class Descriptions:
    def __init__(self) -> None:
        self.receipt_names, self.receipt_categories = Texts.of([]), Texts.of([])
        self._names, self._categories, self._image_urls = (Texts.of([]) for _ in range(3))

    def name(self, row: int) -> str | None:
        return self._names[row] or self.receipt_names[row] or None

    def category(self, row: int) -> str | None:
        return self._categories[row] or self.receipt_categories[row] or None

    def image_url(self, row: int) -> str | None:
        return self._image_urls[row] or None

    def names_and_categories(self, rows: Sequence[int]) -> tuple[list[str], list[str]]:
        """Quicker than one by one. What is missing is ""."""
        return (
            _either(self._names, self.receipt_names, rows),
            _either(self._categories, self.receipt_categories, rows),
        )

    def take_line(self, row: int, name: str | None, category: str | None) -> bool:
        """Whether the receipt's line says something new."""
        is_new = False
        if name and name != self.receipt_names[row]:
            self.receipt_names, is_new = self.receipt_names.edited([row], [name]), True
        if category and category != self.receipt_categories[row]:
            self.receipt_categories = self.receipt_categories.edited([row], [category])
            is_new = True
        return is_new

    def take_listed(self, rows: Sequence[int], listed: Sequence[CatalogueItem]) -> None:
        self._names = self._names.edited(rows, [item.name for item in listed])
        self._categories = self._categories.edited(rows, [item.category for item in listed])
        self._image_urls = self._image_urls.edited(rows, [item.image_url for item in listed])


def _either(first: Texts, second: Texts, rows: Sequence[int]) -> list[str]:
    if not first:
        return second.take(rows)
    return [one or other for one, other in zip(first.take(rows), second.take(rows), strict=True)]
