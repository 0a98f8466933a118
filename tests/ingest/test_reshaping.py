import math
import mmap
import shutil
import signal
import tempfile
import threading
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import streamlm
from reference import Reference
from streamlm.ingest import counting
from support import PROPER, add_as_runs, assert_same, batches, lines, orders, prose, python, scratch_model


class Lifetime(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder, self.text = Path(tempfile.mkdtemp()), []
        self.model = streamlm.open(self.folder / "m.lm", write=True, order=3)
        self.second, self.frozen, self.frozen_text = streamlm.open(self.model.path), self.model.snapshot(), []

    @rule(batch=st.lists(lines, max_size=4))
    def add(self, batch):
        add_as_runs(self.model, [batch])
        self.text += batch

    @precondition(lambda self: self.text)
    @rule(data=st.data())
    def forget(self, data):
        self.text = list(data.draw(st.permutations(self.text)))
        self.model.forget([self.text.pop() for _ in range(data.draw(st.integers(1, len(self.text))))])

    @rule()
    def forget_what_was_never_learnt(self):
        with pytest.raises(streamlm.InputError, match="more often"):
            self.model.forget([*self.text, "never-learnt-at-all"])

    @rule(batch=st.lists(lines, max_size=4))
    def merge(self, batch):
        with scratch_model(order=3) as other:
            other.add(batch)
            self.model.merge(other.path)
        self.text += batch

    @rule()
    def compact(self):
        self.model.compact()
        assert self.model.stats().bytes < self.model.stats().live_bytes + 16 * mmap.PAGESIZE

    @rule()
    def take_a_snapshot(self):
        self.frozen.close()
        self.frozen, self.frozen_text = self.second.snapshot(), list(self.text)

    @rule()
    def reopen(self):
        self.close()
        self.model = streamlm.open(self.folder / "m.lm", write=True)
        self.second = streamlm.open(self.model.path)
        self.take_a_snapshot()

    @invariant()
    def agrees(self):
        reference = Reference(self.text, 3)
        assert_same(self.model, reference)
        assert len(self.second.vocab()) == len(reference.vocabulary) - 2
        earlier = Reference(self.frozen_text, 3).counts
        assert {ngram: self.frozen.count(" ".join(ngram)) for ngram in earlier} == earlier

    def close(self):
        for handle in (self.frozen, self.second, self.model):
            handle.close()

    def teardown(self):
        self.close()
        shutil.rmtree(self.folder)


TestLifetime = Lifetime.TestCase
TestLifetime.settings = settings(max_examples=40, stateful_step_count=15)


def test_forgetting_a_word_leaves_its_twin_and_none_of_its_text(path, tmp_path, twins):
    first, second = twins[0]
    with streamlm.open(path, write=True) as model:
        model.add(f"{first} secret")
        model.add(second)
        model.forget(f"{first} secret")
        assert_same(model, Reference([second], 5))
        assert [row.word for row in model.predict()] == [second, "</s>"]
        model.backup(tmp_path / "purged.lm")
        assert b"secret" not in (tmp_path / "purged.lm" / "data.mdb").read_bytes()
        model.add(first)
        assert_same(model, Reference([first, second], 5))


def test_forgetting_much_in_many_batches(path, monkeypatch):
    monkeypatch.setattr(counting, "_BATCH_NGRAMS", 1)
    text = prose(40_000, vocabulary=50_000)
    with streamlm.open(path, write=True, order=3) as model:
        model.add(text)
        model.forget(text[2000:])
        assert_same(model, Reference(text[:2000], 3), sample=50)


def test_a_closed_vocabulary_outlives_its_text(path):
    with streamlm.open(path, write=True, vocab=["a", "b"]) as model:
        model.add(["a zebra", "b"])
        model.forget("a yak")
        assert_same(model, Reference(["b"], 5, ["a", "b"]))


@given(batches, orders, st.integers(2, 3), st.lists(lines, max_size=5), st.data())
def test_a_pruned_model_sums_to_one_and_goes_on_learning(batches, order, least, later, data):
    text = [line for batch in batches for line in batch] + ["a b"] * 2
    reference = Reference(text, order)
    with scratch_model(order=order) as model:
        add_as_runs(model, [text[::2], text[1::2]])
        kept = {ngram: count for ngram, count in reference.counts.items() if count >= least or len(ngram) == 1}
        assert model.prune(least) == len(reference.counts) - len(kept)
        assert all(model.count(" ".join(ngram)) == kept.get(ngram, 0) for ngram in reference.counts)
        for step in range(3):
            model.check()
            vocabulary = Reference(text, 1).vocabulary
            context = " ".join(data.draw(st.sampled_from(sorted(reference.counts))))
            for smoothing in [*PROPER, "mle"]:
                total = math.fsum(model.prob(word, context, smoothing=smoothing) for word in vocabulary)
                assert total == pytest.approx(1, abs=1e-9) or (smoothing, total) == ("mle", 0)
            text += later
            add_as_runs(model, [later])
            if step:
                model.prune(least)


def test_what_is_pruned_goes_to_the_shorter_context(path):
    with streamlm.open(path, write=True, order=2) as model:
        model.add(["a b", "a b", "a b", "a c", "b c"])
        unigram, more = model.prob("c"), model.stats().discounts[1].more
        model.prune(2)
        assert model.stats().pruned == 2
        assert model.prob("c", "a") == pytest.approx((more + 1) / 4 * unigram)
        for refused in (lambda: model.forget("a b"), lambda: model.restrict(path.with_name("new.lm"), top=1)):
            with pytest.raises(streamlm.UsageError, match="pruned"):
                refused()


@pytest.mark.parametrize("options", [{"order": 2}, {"order": 3, "tokenizer": "words"}])
def test_only_like_models_merge(chat, options):
    with scratch_model(**options) as other, pytest.raises(streamlm.UsageError, match=f"has {list(options)[-1]}"):
        chat.merge(other)


def test_counts_past_32_bits_survive_everything(path, tmp_path):
    huge = 5 << 32
    (tmp_path / "huge.counts").write_text(
        "".join(f"{ngram}\t{huge}\n" for ngram in ("<s>", "a", "</s>", "<s> a", "a </s>"))
    )
    with streamlm.open(path, write=True, order=2) as model, scratch_model(order=2) as other:
        for each in (model, other):
            each.ingest(tmp_path / "huge.counts", format="counts")
        model.add(["a", "a b", "c"])
        model.merge(other)
        model.forget("a b")
        model.compact()
        model.prune(2)
        model.compact()
        model.check()
    with streamlm.open(path) as model:
        assert (model.count("<s> a"), model.stats().tokens) == (2 * huge + 1, 4 * huge + 4)
        assert model.prob("a", "<s>", smoothing="mle") == pytest.approx(1)


KILLED = """
import os, signal, sys, streamlm
from streamlm.ingest import summing, writer
from streamlm.store.store import Store

summing.PART_BYTES, commit, left = 300_000, Store.commit, [int(sys.argv[3])]
writer._UNHURRIED_STEP_BYTES = summing.PART_BYTES

def dying(*arguments, **options):
    commit(*arguments, **options)
    left[0] -= 1
    if not left[0]:
        os.kill(os.getpid(), signal.SIGKILL)

Store.commit = dying
with streamlm.open(sys.argv[1], write=True) as model:
    eval(sys.argv[2])
"""


@pytest.mark.parametrize("change", ["model.forget('one line')", "model.merge(model.path.with_name('other.lm'))"])
def test_a_change_that_is_killed_part_way_leaves_the_model_as_it_was(path, change):
    with streamlm.open(path, write=True) as model:
        model.add([*prose(8000), "one line"])
        model.backup(path.with_name("other.lm"))
        before = model.stats()
        assert python(KILLED, path, change, 2).wait() == -signal.SIGKILL
        model.check()
        assert (model.stats().ngrams, model.count("one line")) == (before.ngrams, 1)
        assert python(KILLED, path, change, -1).wait() == 0
        model.check()
        assert model.count("one line") == (0 if "forget" in change else 2)


@pytest.mark.parametrize(("change", "singles_left"), [("model.prune(2)", 0), ("model.compact()", 1)])
def test_pruning_or_compacting_that_is_killed_part_way_does_too(path, change, singles_left):
    with streamlm.open(path, write=True) as model:
        add_as_runs(model, [prose(8000), [*prose(8000), "one line"]])
        expected = model.score_many(prose(100)).tolist()
        assert python(KILLED, path, change, 2).wait() == -signal.SIGKILL
        model.check()
        assert model._store.manifest().drafts
        assert (model.stats().runs, model.stats().pruned, model.score_many(prose(100)).tolist()) == (2, 0, expected)
        assert python(KILLED, path, change, -1).wait() == 0
        model.check()
        assert (model.stats().runs, model.count("one line")) == (1, singles_left)


def test_others_write_while_forget_reads_on_the_callers_thread(chat):
    def slow_source():
        assert threading.current_thread() is threading.main_thread()
        chat.add("meanwhile")
        yield "I want to stay"

    assert chat.forget(slow_source()).lines == 1
    assert (chat.count("meanwhile"), chat.count("stay")) == (1, 0)


def test_a_prune_that_drops_nothing_costs_nothing(path):
    with streamlm.open(path, write=True) as model:
        model.add(["a b"] * 3)
        assert (model.prune(2), model.forget("a b").lines) == (0, 1)


INTERRUPTED = """
import os, signal, sys, time, streamlm
from streamlm.ingest import summing

summing.PART_BYTES = 10_000
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it

def interrupt(*_, calls=[]):
    calls.append(None)
    if len(calls) == 2:
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.3)

with streamlm.open(sys.argv[1] + "-new", write=True) as model:
    try:
        model.merge(sys.argv[1], progress=interrupt)
    except KeyboardInterrupt:
        time.sleep(1)
        sys.exit(model.stats().lines + 3)
"""


def test_an_interrupted_merge_leaves_no_thread_reading_a_closed_model(path):
    with streamlm.open(path, write=True) as model:
        model.add(prose(3000))
    assert python(INTERRUPTED, path).wait() == 3
