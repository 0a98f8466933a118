import gc
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamlm
from streamlm.ingest import drafts
from streamlm.layout import OVERLAP_BYTES, PIECE_BYTES
from streamlm.store.pieces import Cutter
from streamlm.trie.merge import ALL_WORDS, Merge
from streamlm.trie.node import NO_WORD
from streamlm.trie.walk import Walk
from support import add_as_runs, prose, python


@pytest.fixture
def apart(path):
    """Three runs, in which one word has about a third of the bytes."""
    with streamlm.open(path, write=True, order=4) as model:
        texts = [prose(12_000, seed, vocabulary=50_000) for seed in range(3)]
        add_as_runs(model, [[line.replace(" w", " the w", 3) for line in text] for text in texts])
        yield model


def whole(merge):
    content = merge.advance(1 << 26).tobytes()
    assert merge.finished
    return content


def started(model):
    with model._store.turn():
        manifest = model._store.manifest()
        return drafts.LongMerge(model._store, manifest, manifest.runs)


def test_a_merge_can_be_cut_at_any_word(model):
    add_as_runs(model, [prose(40, vocabulary=100), ["few words"], prose(40, seed=1, vocabulary=200)])

    def check(view):
        ids = Walk(view.runs, 1).whole()[0][:, 0].tolist()
        cuts = sorted({0, *ids[::2], *(word + 1 for word in ids[::3]), NO_WORD})
        root, contents = Merge(view.runs, 3, words=ALL_WORDS[NO_WORD:]), []
        for words in itertools.starmap(range, itertools.pairwise(cuts)):
            contents.append(whole(merge := Merge(view.runs, 3, words=words)))
            root.follow(merge)
        assert b"".join([*contents, whole(root)]) == whole(Merge(view.runs, 3))

    model._store.read(check)


@pytest.mark.parametrize("steps_before", [0, 2])
def test_a_merge_on_all_cores_gives_the_same_bytes_in_bounded_parts(apart, steps_before):
    expected, merge = apart._store.read(lambda view: whole(Merge(view.runs, 4))), started(apart)
    parts = [next(merge.parts(PIECE_BYTES)) for _ in range(steps_before)]
    parts += merge.parts(PIECE_BYTES, all_cores=True)
    assert b"".join(piece[:PIECE_BYTES] for pieces, _ in parts for _, piece in pieces) == expected
    assert [last for _, last in parts] == [False] * (len(parts) - 1) + [True]
    assert max(len(pieces) for pieces, _ in parts) <= 3


def test_a_merge_on_all_cores_gives_up_when_another_writer_has_removed_its_inputs(apart, path):
    before, merge = apart.score_many(prose(200)), started(apart)
    parts = merge.parts(PIECE_BYTES, all_cores=True)
    merge.save(*next(parts))
    with streamlm.open(path, write=True) as other:
        other.compact()
    for part in parts:
        merge.save(*part)
    assert (merge.over, merge.published, apart.stats().runs) == (True, False, 1)
    assert np.array_equal(apart.score_many(prose(200)), before)
    apart.check()


@given(st.lists(st.sampled_from([0, 1, 100, OVERLAP_BYTES, PIECE_BYTES - 1, PIECE_BYTES, 600_000]), min_size=1))
def test_pieces_do_not_depend_on_the_parts_that_a_run_comes_in(sizes):
    content = np.random.default_rng(0).integers(0, 256, sum(sizes), np.uint8)
    cutter, parts = Cutter(1), np.split(content, np.cumsum(sizes)[:-1])
    pieces = [bytes(piece) for part in parts for _, piece in cutter.cut(part, last=part is parts[-1])]
    starts = range(0, len(content), PIECE_BYTES)
    assert pieces == [content[start : start + PIECE_BYTES + OVERLAP_BYTES].tobytes() for start in starts]


def test_a_merge_on_all_cores_goes_on_after_the_main_thread_has_ended(apart, path):
    code = f"""
import sys, threading, streamlm
from streamlm import threads
from streamlm.ingest import writer

threads.cores, writer._UNHURRIED_STEP_BYTES = lambda: 2, {PIECE_BYTES}
model = streamlm.open(sys.argv[1], write=True)
model.add("a b")

def compact():
    threading.main_thread().join()
    model.compact()

threading.Thread(target=compact).start()
"""
    assert python(code, path).wait(120) == 0
    assert apart.stats().runs == 1
    apart.check()


def test_a_merge_is_freed_without_the_collector(apart):
    gc.collect()
    gc.disable()
    try:
        merge = started(apart)
        while not merge.over:
            merge.save(*next(merge.parts(100_000)))
        del merge
        assert not [each for each in gc.get_objects() if isinstance(each, Merge)]
    finally:
        gc.enable()
