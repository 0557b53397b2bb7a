import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from checkout_rec.models import texts
from checkout_rec.models.texts import Texts

cells = st.none() | st.text(max_size=4) | st.sampled_from(["\0", "ÿ", "a\nb"])


@given(st.lists(cells), st.lists(st.dictionaries(st.integers(0, 40), cells)), st.randoms())
def test_texts_read_as_a_list_would_after_edits_saving_and_moving(first, edits, chance):
    packed, plain = Texts.of(first), dict(enumerate(first))
    for edit in edits:
        packed = packed.edited(list(edit), list(edit.values()))
        packed = chance.choice([packed, Texts.saved_in(packed.arrays("x"), "x")])
        plain |= edit
    expected = [plain.get(row) or "" for row in range(max(plain, default=-1) + 1)]

    assert list(packed) == expected
    assert [packed[row] for row in range(len(expected) + 1)] == [*expected, ""]
    many = chance.choices(range(len(expected) + 2), k=texts._READ_ONE_BY_ONE + 1)
    assert packed.take(many) == [plain.get(row) or "" for row in many]
    assert list(packed.moved_to(np.arange(len(expected))[::-1])) == expected[::-1]


def test_a_large_edit_leaves_the_first_object_alone():
    first, rows = Texts.of(["a"]), range(texts._FEW + 1)
    edited = first.edited(rows, list(map(str, rows)))

    assert (list(first), list(edited)) == (["a"], list(map(str, rows)))


def test_a_large_edit_replaces_small_ones_and_reads_across_blocks():
    rows = range(2 * texts._BLOCK_ROWS + 5)
    edited = Texts.of([]).edited([3, len(rows)], ["old", "é"]).edited(rows, list(map(str, rows)))

    assert list(edited) == [*map(str, rows), "é"]
