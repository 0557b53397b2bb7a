"""Writes CSV in which a spreadsheet keeps text as text."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import IO

ENCODING = "utf-8-sig"  # the byte order mark is how a spreadsheet knows UTF-8
# What a spreadsheet would run as a formula, or turn into another number, a date or a truth value.
_NOT_KEPT_AS_TYPED = re.compile(
    r"\s*[=+\-@＝＋－＠]|['\t\r\n]"
    r"|(?!(?:0|[1-9]\d{0,10})\Z)[\s(.,$€£]*\d[\d\s.,:/%)+\-eET]*\Z"
    r"|(?i:true|false)\Z"
    r"|(?:\d+[-/ ]?)?(?i:jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)[-/ ]?\d*\Z"
)


def as_text(cell: str) -> str:
    return f"'{cell}" if _NOT_KEPT_AS_TYPED.match(cell) else cell


def write_rows(
    file: IO[str], header: Sequence[str], rows: Iterable[Iterable[object]], *, raw: bool = False
) -> None:
    """Strings are guarded, unless the file is `raw`, for programs."""
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(header)
    writer.writerows(
        [as_text(cell) if isinstance(cell, str) and not raw else cell for cell in row]
        for row in rows
    )
