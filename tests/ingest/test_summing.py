import ctypes
import itertools
import mmap
import pickle
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamlm
from reference import Reference
from streamlm.arrays import address
from streamlm.ingest import merging, summing
from streamlm.ingest.parts import part_of, summed
from streamlm.ingest.staging import staged
from streamlm.layout import OVERLAP_BYTES
from streamlm.settings import Settings
from streamlm.trie import overlap
from streamlm.trie.count import count_batch
from streamlm.trie.loose import LooseRun
from streamlm.trie.node import NO_WORD
from support import add_as_runs, assert_same, batches, orders, prose, scratch_model


def merge_on_top(model, *others):
    """Merge into a run of its own, as happens when the others are small."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(merging, "due", lambda runs, bulk=False: ())
        model.merge(*others)


MERGES = [streamlm.Model.merge, merge_on_top]


@given(batches, batches, batches, orders, st.sampled_from(MERGES))
def test_models_of_many_runs_add_up(first, second, third, order, merge):
    with scratch_model(order=order) as model, scratch_model(order=order) as one, scratch_model(order=order) as other:
        for each, text in ((model, first), (one, second), (other, third)):
            add_as_runs(each, text)
        merge(model, one, other)
        assert_same(model, Reference([line for batch in first + second + third for line in batch], order))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("cut_between_them", [False, True])
def test_words_that_collide_keep_their_own_counts(monkeypatch, twins, seed, cut_between_them):
    if cut_between_them:
        hashes = count_batch(" ".join(pair[0] for pair in twins[:3]).encode() + b"\n", 1).words["id"].tolist()
        cuts = sorted({0, *hashes, *(each + 1 for each in hashes), NO_WORD})
        for module in merging, overlap:
            monkeypatch.setattr(module, "word_ranges", lambda _: [range(*ends) for ends in itertools.pairwise(cuts)])
    chance, words = random.Random(seed), [word for pair in twins[:3] for word in pair] + ["a", "b"]

    def text():
        some = chance.sample(words, 6)
        return [" ".join(chance.choices(some, k=chance.randint(1, 6))) for _ in range(25)]

    ours, theirs, later = text(), text(), text()
    with scratch_model(order=4) as model, scratch_model(order=4) as other:
        model.add(ours)
        other.add([words[seed % 6], *theirs])
        other.forget(words[seed % 6])
        MERGES[seed % 2](model, other)
        model.add(later)
        assert_same(model, Reference(ours + theirs + later, 4))


@pytest.mark.parametrize("merge", MERGES)
def test_a_merge_in_many_steps(monkeypatch, twins, merge):
    monkeypatch.setattr(summing, "PART_BYTES", 50_000)
    monkeypatch.setattr(overlap, "_CHUNK_ROWS", 100)
    first, second = twins[0]
    ours, theirs = [*prose(6000), f"w1 w8 {first}"], [*prose(6000, seed=1), f"w1 w8 {second} w1"]
    with scratch_model(order=4) as model, scratch_model(order=4) as other:
        model.add(ours)
        other.add(theirs)
        merge(model, other)
        assert_same(model, Reference(ours + theirs, 4), sample=300)
        assert [model.count(f"<s> w1 w8 {word}") for word in twins[0]] == [1, 1]


@pytest.mark.parametrize("theirs", [["a b", "b"], ["a yak", "zebra b"]])
@pytest.mark.parametrize("vocabularies", [(["a", "b", "c"], None), (None, ["a", "b", "c", "yak", "zebra", "unseen"])])
def test_a_closed_vocabulary_on_either_side(theirs, vocabularies):
    with scratch_model(vocab=vocabularies[0]) as model, scratch_model(vocab=vocabularies[1]) as other:
        model.add("a c")
        other.add(theirs)
        model.merge(other)
        assert_same(model, Reference(["a c", *theirs], 5, vocabularies[0]))


def test_merging_into_a_pruned_model_is_like_learning():
    with scratch_model(order=3) as merged, scratch_model(order=3) as learnt, scratch_model(order=3) as other:
        for model in (merged, learnt):
            model.add(prose(300))
            model.prune(2)
        for model in (other, learnt):
            model.add(prose(300, seed=1))
        merged.merge(other)
        merged.check()
        assert merged.stats().ngrams == learnt.stats().ngrams
        assert merged.score_many(prose(50, seed=2)).tolist() == learnt.score_many(prose(50, seed=2)).tolist()


def fenced(content, at_end):
    """A copy with a page that cannot be read right before it, or right after its padding."""
    page, size = mmap.PAGESIZE, len(content) + OVERLAP_BYTES
    room = np.frombuffer(mmap.mmap(-1, (size // page + 3) * page), np.uint8)
    for fence in (0, len(room) - page):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(address(room) + fence), ctypes.c_size_t(page), 0) == 0
    copy = room[len(room) - page - size if at_end else page :][: len(content)]
    copy[:] = content
    return copy


@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.parametrize("order", [1, 2, 4])
def test_kernels_read_nothing_outside_a_run(monkeypatch, twins, order, at_end):
    hold = LooseRun.__init__
    monkeypatch.setattr(LooseRun, "__init__", lambda run, content: hold(run, fenced(content, at_end)))
    texts = [[*prose(30, seed), twins[0][seed % 2]] for seed in range(3)]
    with scratch_model(order=order) as model, scratch_model(order=order) as other:
        model.add(texts[0])
        add_as_runs(other, texts[1:])
        merge_on_top(model, other)
        model.forget(texts[1])
        assert_same(model, Reference(texts[0] + texts[2], order), sample=20)


def test_parts_add_up_without_a_store(path):
    texts = [prose(40, seed) for seed in range(3)] + [[""]]
    parts = [part_of(count_batch("\n".join([*text, ""]).encode(), 3), Settings(order=3)) for text in texts]
    total = pickle.loads(pickle.dumps(summed(summed(parts[0], parts[1]), summed(parts[3], parts[2]))))
    with streamlm.open(path, write=True, order=3) as model:
        with staged(model._store) as stage:
            stage.add_part(total)
            stage.publish()
        assert_same(model, Reference([line for text in texts for line in text], 3))
