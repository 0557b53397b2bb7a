"""The roles that have been settled so far, and how the next is chosen or refused."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from checkout_rec.errors import UserError
from checkout_rec_trainer.importing.layouts import column_advice, settled_by
from checkout_rec_trainer.importing.options import Options
from checkout_rec_trainer.importing.roles.columns import EMPTY, Column
from checkout_rec_trainer.importing.tables import Table

_READINGS_SHOWN = 4
_IN_WORDS = {"time": "date", "total": "line's total", "price": "unit price"}


class Reading:
    """It starts from the roles that a sample's headers and the user's options give."""

    def __init__(self, sample: Table, options: Options, notes: list[str]) -> None:
        self.sample, self.options, self._notes = sample, options, notes
        self.columns = {
            int(cells.name): Column(int(cells.name), sample.headers[int(cells.name)], cells)
            for cells in sample.rows.iter_columns()
            if cells.name.isdecimal() and cells.count()
        }
        self._settled = settled_by(options.columns)
        self._meanings = {at: sample.layout.meanings(c.header) for at, c in self.columns.items()}
        known = sample.layout.columns(sample.headers, {}).keys()
        # Where the headers are understood, one that says nothing of a role speaks against it.
        self.knows_headers = all(known & any_of for any_of in NEEDED.values())
        # Codes that are equal within a receipt, and for an item, once those are known.
        self.receipts = self.items = np.full(len(sample.rows), EMPTY)

    def of(self, role: str) -> Column | None:
        held = (self.columns.get(at) for at in self.sample.columns.get(role, ()))
        return next((column for column in held if column is not None), None)

    def is_open(self, role: str) -> bool:
        return role not in self._settled and self.of(role) is None

    def is_named(self, role: str) -> bool:
        return role in self._settled

    def hints(self, column: Column, role: str) -> bool:
        return role in self._meanings[column.at]

    def free(self, role: str, *, needs_hint: bool = False) -> list[Column]:
        """The columns without a role, unless their headers speak of something else."""
        taken = {at for positions in self.sample.columns.values() for at in positions}
        return [
            column
            for at, column in self.columns.items()
            if at not in taken and column.header
            if self.hints(column, role) or not (needs_hint or self._meanings[at])
        ]

    def choose(
        self,
        role: str,
        fitting: Iterable[Column],
        are_alike: Callable[[Column, Column], bool] = lambda _one, _other: False,
    ) -> Column | None:
        """Gives the role to the one that fits, or to the one of them whose header says so."""
        fitting = list(fitting)
        best = [column for column in fitting if self.hints(column, role)] or fitting
        if not all(are_alike(best[0], other) for other in best[1:]):
            raise self.doubt([(role, column) for column in best])
        if best:
            self.give(role, best[0])
        return best[0] if best else None

    def give(self, role: str, column: Column) -> None:
        self.sample.columns[role] = [column.at]
        if role not in self.sample.inferred:
            self.sample.inferred.append(role)

    def take(self, role: str) -> None:
        self.sample.columns.pop(role, None)

    def note(self, sentence: str) -> None:
        self._notes.append(sentence)

    def doubt_absence(self, role: str, possible: Sequence[Column]) -> None:
        """No quantity, price or store is dropped without a word."""
        if possible and not self.knows_headers:
            raise self.doubt([*((role, column) for column in possible[:3]), (role, None)])
        for column in possible:
            self.note(
                f"{column.shown()} is not read. If it is the {role}, add {option(role, column)}."
            )

    def doubt(self, readings: Sequence[tuple[str, Column | None]]) -> UserError:
        """A reading without a column is that the file has none for the role."""
        said = [
            f"if the {_IN_WORDS.get(role, role)} is {column.shown()}, add {option(role, column)}"
            if column is not None
            else f"if it has no {_IN_WORDS.get(role, role)}, add --column {role}="
            for role, column in readings[:_READINGS_SHOWN]
        ]
        return UserError(f"{self.sample.name} can be read in more than one way: {'; '.join(said)}.")


def option(role: str, column: Column) -> str:
    return column_advice(role, column.header)


# What a file of receipts cannot do without, and the roles that would do for each.
NEEDED = {
    "item": {"item", "name"},
    "time": {"time"},
    "receipt": {"receipt", "customer", "customer_or_name", "email"},
}
