import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamlm
from reference import Reference
from support import assert_same, batches, lines, orders, scratch_model

COUNTS = ["<s>\t2", "a\t2", "b\t1", "</s>\t2", "<s> a\t2", "a b\t1", "a </s>\t1", "b </s>\t1"]


@given(batches, orders, st.lists(lines, max_size=4), st.integers(0, 2))
def test_exported_counts_in_any_order_teach_what_the_text_did(batches, order, earlier, higher):
    text = [line for batch in batches for line in batch] + ["a"]
    with scratch_model(order=order + higher) as source, scratch_model(order=order) as model:
        source.add(text)
        file = source.path.with_name("counts.txt")
        source.export(file, "counts")
        rows = file.read_bytes().splitlines(keepends=True)
        random.Random(0).shuffle(rows)
        file.write_bytes(b"".join(rows))
        model.add(earlier)
        assert model.ingest(file, format="counts").tokens == source.stats().tokens
        assert_same(model, Reference(text + earlier, order))


def test_a_file_as_windows_saves_it_is_learnt_once(path, tmp_path):
    (tmp_path / "c.txt").write_text("\ufeff" + "\r\n\r\n".join(COUNTS).replace("\t", "  "))
    with streamlm.open(path, write=True, order=2, vocab=["a"]) as model:
        assert [
            model.ingest(tmp_path / "c.txt", format="counts", again=again).lines for again in (False, False, True)
        ] == [2, 0, 2]
        assert_same(model, Reference(["a b", "a"] * 2, 2, ["a"]))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([*COUNTS[:2], "b\t7", *COUNTS[3:]], "line 3: 'b' has count 7"),
        ([*COUNTS[:2], *COUNTS[3:]], "line 5: 'a b' has a line, but 'b' has none"),
        (COUNTS[:-1], "line 3: 'b' has count 1, but the longer"),
        ([*COUNTS, "x y\t1"], "line 9: 'x y' has count 1, but all its words but the last were seen 0"),
        ([*COUNTS, "a b\t1"], "line 2: 'a' has count 2"),
        ([*COUNTS, "b\t1"], "lists a 1-gram twice"),
        ([*COUNTS, "a <s>\t1"], "line 9: 'a <s>' runs over"),
        ([*COUNTS, "a\t-1"], "line 9, is not words"),
        (["just some text"], "line 1, is not words"),
        (COUNTS[:4], "goes up to 1-grams, not 2; learn it into a model with --order 1"),
    ],
)
def test_an_inconsistent_file_is_refused_with_its_line(path, tmp_path, rows, message):
    (tmp_path / "c.txt").write_text("\n".join(rows))
    with streamlm.open(path, write=True, order=2) as model:
        with pytest.raises(streamlm.InputError, match=message):
            model.ingest(tmp_path / "c.txt", format="counts")
        assert model.stats().ngrams == [0, 0]
