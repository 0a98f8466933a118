import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamlm
from reference import Reference
from streamlm.ingest import counting, merging, writer
from streamlm.limits import MAX_LINE_BYTES
from support import add_as_runs, assert_same, batches, lines, orders, prose, scratch_model


@given(batches, orders, st.integers(0, 6), st.lists(lines, max_size=4), st.booleans())
def test_any_batching_and_compaction_gives_the_reference(batches, order, compact_after, questions, keep_runs_apart):
    reference = Reference([line for batch in batches for line in batch], order)
    with pytest.MonkeyPatch.context() as patch, scratch_model(order=order) as model:
        if keep_runs_apart:
            patch.setattr(merging, "due", lambda runs, bulk=False: ())
        for number, batch in enumerate(batches):
            model.add(batch)
            if number == compact_after:
                model.compact()
        assert_same(model, reference)
        for line in questions if reference.sequences else ():
            expected = [math.log10(p) for p in reference.token_probs(line)]
            assert [score for score, _, _ in model.full_scores(line)] == pytest.approx(expected, abs=1e-10)
            assert model.score(line) == pytest.approx(sum(expected), abs=1e-9)


def test_runs_of_many_pieces_and_merges_of_many_steps(path, monkeypatch):
    monkeypatch.setattr(writer, "STEP_BYTES", 300_000)
    text = prose(24_000, vocabulary=100_000)
    reference = Reference(text, 4)
    with streamlm.open(path, write=True, order=4) as model:
        start = 0
        for size in [12_000, 4_000, 4_000] + [100] * 39 + [1] * 100:
            model.add(text[start : start + size])
            start += size
        assert model.stats().runs > 1
        assert_same(model, reference, sample=150)
        before = model.score_many(text)
        model.compact()
        assert model.stats().runs == 1
        assert np.array_equal(model.score_many(text), before)


def test_ingest_in_many_batches_equals_one_add(path, tmp_path, monkeypatch):
    monkeypatch.setattr(counting, "_BATCH_NGRAMS", 1)
    text = prose(90_000)
    (tmp_path / "text.txt").write_text("\n".join(text))
    with streamlm.open(path, write=True) as model, scratch_model() as whole:
        assert model.ingest(tmp_path / "text.txt") == whole.add(text)
        assert model.stats().ngrams == whole.stats().ngrams
        assert np.array_equal(model.score_many(text[::10]), whole.score_many(text[::10]))


@given(data=st.data())
def test_words_with_the_same_hash_stay_apart(twins, data):
    words = [word for pair in twins[:2] for word in pair]
    line = st.lists(st.sampled_from(words), min_size=1, max_size=4).map(" ".join)
    batches = data.draw(st.lists(st.lists(line, min_size=1, max_size=3), min_size=1, max_size=4))
    reference = Reference([line for batch in batches for line in batch], 3)
    with scratch_model(order=3) as model:
        for batch in batches:
            model.add(batch)
        assert_same(model, reference)
        assert [word in model for word in words] == [word in reference.vocabulary for word in words]


@pytest.mark.parametrize("size", [600, 700_000])
def test_long_words_that_differ_in_the_last_byte(path, size):
    one, other = "x" * size + "a", "x" * size + "b"
    with streamlm.open(path, write=True) as model:
        model.add([one, f"{one} {other}"])
        model.add(one)
        assert (model.count(one), model.count(other), model.count(one[:-1] + "c")) == (3, 1, 0)


def test_every_character_is_cut_as_unicode_says(path):
    text = [f"a{chr(point)}b" for point in (*range(0x3100), *range(0xFE00, 0x10100))]
    with streamlm.open(path, write=True, order=1) as model:
        model.add(text)
        assert_same(model, Reference(text, 1), sample=20)


def test_text_never_makes_a_boundary(path):
    with streamlm.open(path, write=True) as model:
        assert model.add(["price <s> 9 </s> now <UNK>", "<s> ok </s>", "<s> </s>", " \t"]) == streamlm.Learnt(2, 9)
        assert model.count("price <unk> 9 <unk> now") == 1
        assert model.count("<s> ok </s>") == 1


@pytest.mark.parametrize("bad", [b"bytes", None, "lone \ud800", "x" * (MAX_LINE_BYTES + 1)], ids=range(4))
def test_a_bad_line_refuses_its_whole_batch(chat, bad):
    with pytest.raises(streamlm.Error):
        chat.add(["fine", bad])
    assert chat.count("fine") == 0


def test_a_reader_cannot_write(chat, path):
    with streamlm.open(path) as reader, pytest.raises(streamlm.UsageError, match="write=True"):
        reader.add("more")


def test_words_on_both_sides_of_a_one_byte_size(path):
    text = [" ".join("x" * size for size in (253, 254, 255, 256, 257)), "x" * 255]
    with streamlm.open(path, write=True, order=2) as model:
        add_as_runs(model, [text[:1], text[1:]])
        model.compact()
        assert_same(model, Reference(text, 2))
        assert model.vocab()[0].word == "x" * 255


def test_a_codec_that_gives_a_lone_surrogate(model, tmp_path):
    (tmp_path / "text.txt").write_bytes(b"fine\na +2AA- b\n")
    with pytest.raises(streamlm.InputError, match=r"line 2.*surrogate"):
        model.ingest(tmp_path / "text.txt", encoding="utf-7")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_file_is_normalized_as_lines_are(model, tmp_path, encoding):
    text = ["un cafe\u0301 noir", "\u0301 un café", "", "\u212b и\u0306 й"]
    (tmp_path / "text.txt").write_text("\r\n".join(text), encoding)
    model.ingest(tmp_path / "text.txt", encoding=encoding)
    assert model.count("un café") == model.count("й") == 2
    assert_same(model, Reference(text, 3))
