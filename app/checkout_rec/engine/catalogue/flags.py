"""The bits of an item's flags."""

IN_CATALOGUE = 1 << 0
MERGED = 1 << 1  # its id is another item's barcode
UNCHECKED = 1 << 2  # it waits to be screened against new terms

NOT_GOODS = 1 << 3
RESTRICTED = 1 << 4  # by the built-in terms
OWN_TERM = 1 << 5
AMONG_RESTRICTED = 1 << 6  # most items of one of its categories are restricted
INFERRED_RESTRICTED = 1 << 7  # that was once so

INACTIVE = 1 << 8  # a draft or an archived product

ANY_RESTRICTED = RESTRICTED | OWN_TERM | AMONG_RESTRICTED | INFERRED_RESTRICTED
SCREENED = NOT_GOODS | ANY_RESTRICTED
