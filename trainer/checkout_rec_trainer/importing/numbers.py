"""Reads quantities and prices in any country's spelling."""

import polars as pl

from checkout_rec.errors import UserError
from checkout_rec_trainer.importing.cells import Distinct
from checkout_rec_trainer.importing.options import Options
from checkout_rec_trainer.importing.tables import Table

_LARGEST = 1e12
_CURRENCY = r"(?:[A-Z]{0,3}\p{Sc}|[A-Z]{3}|R[spM]?\.?|[kK]r\.?|S?Fr\.?|S/\.?|x)"
_NUMBER = (
    rf"^(?P<before>[-+(]?{_CURRENCY}?[-+(]?)(?P<digits>[.,]?\d[\d.,]*)(?P<power>[eE][-+]?\d+)?"
    r"(?P<after>[-)]?[\p{L}\p{Sc}]{0,6}\.?[-)]?)$"
)
# How digits look when each mark is the decimal one. 1.234 and 1,234 fit both.
_SHAPES = {
    "point": r"^(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?$",
    "comma": r"^(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?$",
}


def read_numbers(table: Table, roles: list[str], options: Options) -> dict[str, pl.Series]:
    """Each role's cells: null where empty, and NaN where they hold no number."""
    distinct = {role: Distinct(table.text(role)) for role in roles}
    readings = {role: _readings(cells.values) for role, cells in distinct.items()}
    numbers = {}
    for role, both in readings.items():
        mark = options.decimal or _evident_mark(both) or _evident_mark(pl.concat(readings.values()))
        is_open = both["point"] != both["comma"]
        if not mark and is_open.any():
            example = distinct[role].values.filter(is_open)
            # A weight has three decimals and money seldom does, so 45.000 may be 45,000 dong.
            is_weight = role == "quantity" and table.separator != ";"
            if not is_weight or example.str.contains(",", literal=True).any():
                raise UserError(
                    f"{table.place(distinct[role].spread(is_open))}: {table.header(role)!r} has "
                    f"numbers like {example[0]}, and the mark could be a decimal one or stand "
                    "between thousands. Add --decimal point if a thousand is written 1,000, or "
                    "--decimal comma if it is written 1.000."
                )
        value = pl.coalesce(mark or "point", "point", "comma")
        sound = pl.when(value.abs() <= _LARGEST).then(value).otherwise(float("nan"))
        numbers[role] = distinct[role].spread(both.select(sound).to_series())
    return numbers


def likely_numbers(values: pl.Series) -> pl.Series:
    """By the likelier decimal mark; null for what is no number."""
    both = _readings(values)
    return both.select(pl.coalesce(_evident_mark(both) or "point", "point", "comma")).to_series()


def _readings(values: pl.Series) -> pl.DataFrame:
    """Each value with a decimal point and with a decimal comma; null where that cannot be meant."""
    plain = values.str.normalize("NFKC").str.replace_all(r"[\s'’]", "").str.replace("[−–]", "-")
    parts = plain.str.replace(r"([.,])-$", "${1}0").str.extract_groups(_NUMBER).struct.unnest()
    is_negative = (pl.col("before") + pl.col("after")).str.contains(r"[-(]")
    digits = pl.col("digits")

    def reading(mark: str, number: pl.Expr) -> pl.Expr:
        size = (number + pl.col("power").fill_null("")).cast(pl.Float64, strict=False)
        signed = pl.when(is_negative).then(-size).otherwise(size)
        return pl.when(digits.str.contains(_SHAPES[mark])).then(signed).alias(mark)

    return parts.select(
        reading("point", digits.str.replace_all(",", "")),
        reading("comma", digits.str.replace_all(".", "", literal=True).str.replace(",", ".")),
    )


def _evident_mark(both: pl.DataFrame) -> str | None:
    """The mark that some values need, unless others need the other."""
    point, comma = both["point"].is_not_null(), both["comma"].is_not_null()
    needs_point, needs_comma = (point & ~comma).any(), (comma & ~point).any()
    return None if needs_point == needs_comma else "point" if needs_point else "comma"
