"""Settles the roles in turn, since each step leans on the ones before it."""

from checkout_rec.errors import UserError
from checkout_rec_trainer.importing.options import Options
from checkout_rec_trainer.importing.roles import amounts, items, parties, receipts
from checkout_rec_trainer.importing.roles.reading import Reading
from checkout_rec_trainer.importing.tables import Table

_STEPS = (
    receipts.find_receipt,
    items.find_item,
    amounts.find_quantity,
    amounts.find_price,
    items.find_category,
    parties.find_store_and_customer,
)


def infer_roles(sample: Table, options: Options, notes: list[str]) -> None:
    """Completes and corrects `sample.columns`, or refuses a file that has two readings."""
    reading = Reading(sample, options, notes)
    receipts.find_time(reading)
    if reading.of("time"):
        for step in _STEPS:
            step(reading)
    elif (
        not reading.knows_headers
        and all(c.is_words for c in reading.columns.values())
        and len({c.filled for c in reading.columns.values()}) > 1
    ):
        raise UserError(
            f"{sample.name} seems to hold one basket in each row, with no dates. An export needs a "
            "row for each item sold, with its date and its receipt's number."
        )
