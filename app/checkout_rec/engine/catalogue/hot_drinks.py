"""Tells hot drinks by model-written words in their names, since many cafés keep no categories."""

import re

_DRINKS = """
    americano babyccino caff?[eèé] cappuccino ch[aá]i? cocoa coffee cortado espresso herbata kaffee?
    kakao kawa koffie latte lungo macchiato matcha mocha ristretto t[eèé] tea th(ee|é) tisane
    flat.white long.black hot.chocolate chocolat.chaud heisse.schokolade chocolate.caliente
"""
# Words that make it something else, such as a cake or a packet.
_OTHER_THINGS = """
    bags? bar beans? biscuits? cake capsules cookie cup filters? ground iced? jar mug pods sandwich
    shake slice syrup towel [0-9]*k?g
"""
_DRINK, _OTHER_THING = (
    re.compile(rf"\b(?:{'|'.join(words.split())})\b") for words in (_DRINKS, _OTHER_THINGS)
)


def is_hot_drink(name: str) -> bool:
    name = name.casefold()
    return bool(_DRINK.search(name)) and not _OTHER_THING.search(name)
