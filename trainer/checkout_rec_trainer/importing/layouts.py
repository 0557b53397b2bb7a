"""Decides which column plays which role. What is known about headers is in the TOML files here."""

import re
import shlex
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from importlib.resources import files
from typing import Any

from checkout_rec.engine.catalogue.words import folded, words_of
from checkout_rec.engine.screening.terms import matches_in_category
from checkout_rec.errors import UserError

# Roles that take every column that fits, not just the best.
_MANY = {"status", "void", "refund", "barcode", "age", "tax"}
# Every layout of every kind of file has these.
_RESTRICTION_ROLES = {
    "age": [
        "(is|requires?)? age (restricted|restriction|limit|check|verification|verified|gated?)"
        " (item|flag|required)?",
        "(min|minimum|legal|required) (purchase|customer)? age",
        "(is)? restricted (item|sale|product)?|(requires?|check) id|id (required|check)",
        "alters (beschrankung|freigabe|grenze|prufung)|mindestalter|jugendschutz|fsk",
        "age (minimum|minimal|legal|requis)|edad minima|idade minima|eta minima",
        "(minimum)? leeftijd s? grens|minimum leeftijd|aldersgr(a|æ|e)n(s|se)|年齢(確認|制限)",
    ],
    "tax": ["(item)? tax(es)? (name|names|class|code|category|group|type|rates?|1 name|2 name)"],
}
# Naming a role's column also settles the roles that would otherwise stand in for it.
_REPLACES = {
    "time": ["clock"],
    "price": ["total"],
    "total": ["price"],
    "cost": ["total_cost"],
    "total_cost": ["cost"],
    "customer": ["email", "customer_or_name"],
}


def column_advice(role: str, header: str) -> str:
    """The option that gives a column a role, ready to be pasted into a shell."""
    return f"--column {shlex.quote(f'{role}={header}')}"


def settled_by(named: Iterable[str]) -> set[str]:
    return {other for role in named for other in (role, *_REPLACES.get(role, ()))}


@lru_cache(maxsize=10_000)
def key_of(text: str) -> str:
    """Letters and digits only, less a closing remark or currency, as in "Price (net)"."""
    text = re.sub(r"(?<=\w)\s*[(\[][^(\[]*[)\]]\s*$", "", folded(text[:200]))
    text = re.sub(
        r"(?<=\w)[\W_]+(in )?(usd|eur|gbp|chf|cad|aud|inr|jpy|cny|brl|pln|sek)$", "", text
    )
    return re.sub(r"[\W_]", "", text.replace("#", "no").replace("n°", "no"))


@dataclass(frozen=True)
class Layout:
    name: str
    signature: list[set[str]]  # a file has one header of each set
    roles: dict[str, list[re.Pattern[str]]]
    settings: dict[str, Any]

    def words(self, setting: str) -> set[str]:
        return {key_of(word) for word in self.settings[setting]}

    def knows(self, header: str) -> bool:
        return bool(self._any_form.fullmatch(key_of(header)))

    def meanings(self, header: str) -> set[str]:
        """The roles that a header's words hint at, or just "other" if it names something else."""
        words = words_of(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header[:200]))
        spaced = f" {' '.join(words)} "
        places = {
            role: match.start()
            for role, stems in self._hints.items()
            if (match := stems.search(spaced))
        }
        # "Price with tax" is a price, and "Tax amount" is not.
        is_other = "other" in places and places["other"] <= places.get("price", len(spaced))
        return {"other"} if is_other else places.keys() - {"other"}

    @cached_property
    def _hints(self) -> dict[str, re.Pattern[str]]:
        def pattern(stem: str) -> str:
            letters = " ".join(words_of(stem))
            return letters if len(letters) > 4 or not letters.isascii() else f" {letters} "

        hints = self.settings.get("hints", {}).items()
        return {role: re.compile("|".join(map(pattern, stems.split()))) for role, stems in hints}

    @cached_property
    def _any_form(self) -> re.Pattern[str]:
        return re.compile("|".join(form.pattern for forms in self.roles.values() for form in forms))

    def columns(self, headers: list[str], named: dict[str, list[str]]) -> dict[str, list[int]]:
        """Each role's positions among the headers: as the user named them, or the best fits."""
        keys = [key_of(header) for header in headers]
        chosen = {
            role: [_position(headers, header, role) for header in names if header]
            for role, names in named.items()
        }
        settled = settled_by(named)
        # A receipt's number is often made of columns that have other roles too.
        taken = {at for role, positions in chosen.items() if role != "receipt" for at in positions}
        for role, forms in self.roles.items():
            fits = (at for form in forms for at, key in enumerate(keys) if form.fullmatch(key))
            free = [] if role in settled else [at for at in dict.fromkeys(fits) if at not in taken]
            if role == "label":
                _use_labels(chosen, free, settled)
            elif free:
                chosen[role] = (
                    free if role in _MANY or role in self.settings.get("joined", ()) else free[:1]
                )
                taken.update(chosen[role])
        if "age" not in settled:  # such as "Contains Alcohol" or "Tax - Liquor (9%)"
            flags = (at for at, header in enumerate(headers) if _is_restricted_flag(header))
            chosen["age"] = [*chosen.get("age", ()), *(at for at in flags if at not in taken)]
        return {role: positions for role, positions in chosen.items() if positions}


def _is_restricted_flag(header: str) -> bool:
    is_flag = re.match(r"(contains|is|tax)\b|.*\b(tax|duty)\b", folded(header[:200]))
    return bool(is_flag) and names_restricted_goods(header)


def names_restricted_goods(text: str) -> bool:
    """As a category is read, so that a tax's rate does not pass for a drink's strength."""
    return any(match.kind == "restricted" for match in matches_in_category(text[:200]))


def _use_labels(chosen: dict[str, list[int]], labels: list[int], settled: set[str]) -> None:
    """A header such as Item holds the id if another column holds the name, and else the name."""
    if labels and "item" not in {*chosen, *settled} and (chosen.get("name") or len(labels) > 1):
        chosen["item"] = [labels.pop(0)]
    if labels and "name" not in {*chosen, *settled}:
        chosen["name"] = labels[:1]


def _position(headers: list[str], name: str, role: str) -> int:
    if name in headers:
        return headers.index(name)
    for at, header in enumerate(headers):
        if key_of(header) == key_of(name) != "":
            return at
    raise UserError(
        f"There is no column {name!r} for {column_advice(role, name)}. {headers_found(headers)}"
    )


def headers_found(headers: list[str]) -> str:
    return f"The headers are: {', '.join(repr(header[:60]) for header in headers[:100] if header)}."


@cache
def layouts_of(subject: str) -> list[Layout]:
    """The particular layouts in order, then the general one, whose settings they inherit."""
    text = files(__package__).joinpath(f"{subject}.toml").read_text(encoding="utf-8")
    document = tomllib.loads(text)
    parts, general = document.pop("parts"), document["general"]

    def pattern(form: str) -> re.Pattern[str]:
        return re.compile(re.sub("[- \u3099\u309a]", "", folded(form.format_map(parts))))

    layouts = []
    for name, own in document.items():
        roles = own.get("roles", {})
        if own.get("other_roles_as_usual"):
            roles = roles | {
                role: forms for role, forms in general["roles"].items() if role not in roles
            }
        for role, forms in _RESTRICTION_ROLES.items():
            roles = roles | {role: [*forms, *general["roles"].get(role, ())]}
        patterns = {role: list(map(pattern, forms)) for role, forms in roles.items()}
        signature = [set(map(key_of, header.split("|"))) for header in own.get("signature", ())]
        layouts.append(
            Layout(
                name,
                signature,
                patterns,
                general | {"infers": own.get("other_roles_as_usual", own is general)} | own,
            )
        )
    return sorted(layouts, key=lambda layout: not layout.signature)


def layout_for(subject: str, headers: list[str]) -> Layout:
    keys = set(map(key_of, headers))
    return next(
        layout for layout in layouts_of(subject) if all(keys & each for each in layout.signature)
    )
