"""What a user can say to settle what a file leaves open."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Options:
    columns: dict[str, list[str]] = field(default_factory=dict)  # role to headers
    timezone: str | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    decimal: Literal["point", "comma"] | None = None
    encoding: str | None = None
    store_id: str | None = None  # of the rows that name none
    language: str | None = None  # of months' names
    # The columns that were named in earlier imports, by a digest of the headers and then by role.
    remembered: Mapping[str, dict[str, list[str]]] = field(default_factory=dict)
