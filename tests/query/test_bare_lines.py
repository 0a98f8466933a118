"""The scoring kernel reads plain strings itself, and opens its own transaction for one line."""

import gc
import math
import sys
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamlm
from streamlm.query.entry import LONGEST_LINE
from support import scratch_model

WORDS = ["a", "caf\u00e9", "cafe\u0301", "\u0915\u093c", "\u0958", "\u65e5\u672c", "\U0002f800", "<s>", "</s>", "<unk>"]
GAPS = [" ", "\n", "\r\n", "\0", "\x7f", "\u00a0", "\u3000", "\ufeff", ""]
short_lines = st.lists(st.sampled_from(WORDS + GAPS), max_size=12).map("".join)
lines = st.one_of(short_lines, st.integers(-3, 3).map(lambda more: ("a " * LONGEST_LINE)[: LONGEST_LINE + more]))


class Text(str):
    pass


@pytest.fixture(scope="module")
def learnt():
    with scratch_model(order=3) as model:
        model.add([" ".join(WORDS[start:]) for start in range(7)])
        yield model


@given(st.lists(lines | short_lines.map(Text), max_size=8), st.booleans(), st.booleans())
def test_they_score_as_tokenized_lines_do(learnt, text, bos, eos):
    expected = [pytest.approx(sum(score for score, _, _ in learnt.full_scores(line, bos, eos))) for line in text]
    assert [learnt.score(line, bos, eos) for line in text] == expected
    assert learnt.score_many(text, bos, eos).tolist() == expected


def test_more_blank_lines_than_a_stretch_has_bytes(learnt):
    assert learnt.score_many([""] * 40_000 + ["a"]).tolist() == [learnt.score("")] * 40_000 + [learnt.score("a")]


@pytest.mark.parametrize(("bad", "cause"), [("a \ud800", "surrogate"), (b"a", "bytes"), (None, "NoneType")])
def test_what_is_not_text_is_an_error_and_changes_no_later_answer(learnt, bad, cause):
    before = learnt.score("caf\u00e9")
    for question in (lambda: learnt.score(bad), lambda: learnt.score_many(["caf\u00e9", bad, "a"])):
        with pytest.raises(streamlm.Error, match=cause):
            question()
    assert learnt.score("caf\u00e9") == before


def test_nothing_is_leaked_or_left_in_the_strings(learnt):
    text = ["".join(parts) for parts in [("a ", "a"), ("caf\u00e9 ", "a"), ("cafe\u0301 ", "a")]]

    def ask():
        for _ in range(500):
            for length in range(len(text)):
                learnt.score(text[length])
                learnt.score_many(text[: length + 1])

    before = [(sys.getsizeof(line), sys.getrefcount(line)) for line in text]
    ask()
    gc.collect()
    tracemalloc.start()
    try:
        ask()
        assert gc.collect() < 500  # no cycle for each round; this also empties Python's lists of spare objects
        assert tracemalloc.get_traced_memory()[0] < 12_000  # less than the smallest object for each round
    finally:
        tracemalloc.stop()
    assert [(sys.getsizeof(line), sys.getrefcount(line)) for line in text] == before


def test_one_line_follows_commits_compaction_and_closing(chat, path):
    reader, line = streamlm.open(path), "you want to stay"
    with reader.snapshot() as frozen:
        first = frozen.score(line)
        for change in (lambda: chat.add(line), chat.compact, lambda: chat.forget(line), chat.compact):
            assert reader.score(line) == reader.score(line)
            change()
            assert math.isclose(reader.score(line), sum(score for score, _, _ in chat.full_scores(line)))
            assert frozen.score(line) == first
    reader.close()
    for closed in frozen, reader:
        with pytest.raises(streamlm.Error, match="closed"):
            closed.score(line)
    assert "no active readers" in chat._store._environment.readers()
