import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import streamlm
from reference import Reference
from streamlm.ingest import counting
from support import add_as_runs, assert_same, batches, lines, orders, prose, scratch_model

closed = st.lists(st.sampled_from(["a", "b", "é", "long-enough-word", "never-seen"]))


@given(batches, orders, closed, st.lists(lines, max_size=4))
def test_restrict_equals_learning_the_replaced_text_and_goes_on_learning(batches, order, words, later):
    text = [line for batch in batches for line in batch]
    assume(Reference(text, 1).sequences)
    with scratch_model(order=order) as model, scratch_model(order=order, vocab=words) as direct:
        add_as_runs(model, batches)
        add_as_runs(direct, [*batches, later])
        with model.restrict(model.path.with_name("new.lm"), vocab=words) as restricted:
            assert_same(restricted, Reference(text, order, words))
            restricted.add(later)
            assert_same(restricted, Reference(text + later, order, words))
        assert_same(direct, Reference(text + later, order, words))


def test_restrict_in_many_batches(path, tmp_path, monkeypatch):
    monkeypatch.setattr(counting, "_BATCH_NGRAMS", 1)
    text = prose(9000)
    with streamlm.open(path, write=True) as model:
        model.add(text)
        words = [row.word for row in model.vocab(min_count=20)]
        with model.restrict(tmp_path / "new.lm", min_count=20) as restricted:
            assert_same(restricted, Reference(text, 5, words), sample=50)


def test_restrict_tells_apart_words_with_one_hash(model, tmp_path, twins):
    text = [" ".join(pair) for pair in twins[:4]]
    words = [twins[0][0], twins[1][1], *twins[2], twins[4][0]]
    model.add(text)
    with model.restrict(tmp_path / "new.lm", vocab=words) as restricted:
        assert_same(restricted, Reference(text, 3, words))


@pytest.mark.parametrize(
    "text",
    [
        "go\nwant\n",
        "\ufeffwant\t3\r\n\r\ngo\t2",
        "      3 want\n      2 go\n<unk>\n",
        'Word;Count\r\n"want";3\r\n;\r\ngo;2\r\n',
        "word, count\nwant, 3\ngo, 2\n",
        '"want"\n"go"\n',
        '"word"\t"count"\n"want"\t3\n"go"\t2\n',
        '"want" 3\n"go" 2\n',
        '{"word":"want","count":3}\n{"word":"go","count":2}\n',
    ],
)
def test_a_vocabulary_file_as_people_write_it(path, tmp_path, text):
    (tmp_path / "words.txt").write_text(text)
    with streamlm.open(path, write=True, vocab=tmp_path / "words.txt") as model:
        model.add("I want to go")
        assert (model.stats().vocabulary, model.count("<unk> want <unk> go")) == (4, 1)
    streamlm.open(path, vocab=["want", "go"]).close()


def test_another_vocabulary_is_a_conflict(chat, path, tmp_path):
    with pytest.raises(streamlm.UsageError, match="an open vocabulary"):
        streamlm.open(path, write=True, vocab=["want"])
    chat.restrict(tmp_path / "new.lm", top=2).close()
    with pytest.raises(streamlm.UsageError, match="another vocabulary"):
        streamlm.open(tmp_path / "new.lm", write=True, vocab=["want"])


def test_numbers_and_spaces_can_be_words(path, tmp_path):
    (tmp_path / "uniq.txt").write_text("      2 want\n      1 2020\n")
    (tmp_path / "chars.txt").write_text(" \t10\na\t4\n")
    with scratch_model(vocab=tmp_path / "uniq.txt") as model:
        assert [row.word for row in model.vocab()] == ["2020", "want"]
    with scratch_model(vocab=tmp_path / "chars.txt", tokenizer="chars") as model:
        model.add("a a")
        assert model.count(" ") == 1


def test_a_restricted_model_goes_on_where_its_source_was(path, tmp_path):
    (tmp_path / "a.txt").write_text("I want to go\n")
    with streamlm.open(path, write=True) as model:
        model.ingest(tmp_path / "a.txt")
        model.add("go", checkpoint=("queue", 7))
        with model.restrict(tmp_path / "new.lm", vocab=model.vocab(2)) as restricted:
            assert (restricted.ingest(tmp_path / "a.txt").lines, restricted.checkpoint("queue")) == (0, 7)


def test_a_spreadsheet_may_quote_every_cell_but_not_lack_a_count(tmp_path):
    (tmp_path / "quoted.csv").write_text('"word","count"\n"want","2"\n"a,b","1"\n')
    with scratch_model(vocab=tmp_path / "quoted.csv") as model:
        model.add("want a,b more")
        assert model.count("want a,b <unk>") == 1
    (tmp_path / "odd.csv").write_text("a,5\nb,4\nc,n/a\nd,2\ne,1\n")
    with pytest.raises(streamlm.InputError, match="line 3"):
        streamlm.open(tmp_path / "m.lm", write=True, vocab=tmp_path / "odd.csv")


@pytest.mark.parametrize(
    "text",
    [
        ",word,count\n0,want,3\n1,go,2\n",
        "count;word\n3;want\n2;go\n",
        "want,3.0\ngo,2.0\n",
        "want,3,\ngo,2,\n",
        "want,go\n",
        "want;\ngo;\n",
    ],
)
def test_the_rows_of_another_table_are_not_taken_for_words(path, tmp_path, text):
    (tmp_path / "words.csv").write_text(text)
    with pytest.raises(streamlm.InputError, match="several cells"):
        streamlm.open(path, write=True, vocab=tmp_path / "words.csv")


@pytest.mark.parametrize("count", ["", "\t2", " 2"])
@pytest.mark.parametrize(
    "words", [['"so"', ",", "1,000", "go", "to", "want", "well,"], ["0;", "f(x);", "for(;;)", "if", "x,"]]
)
def test_words_can_hold_commas_and_quotes(tmp_path, words, count):
    (tmp_path / "words.txt").write_text("".join(f"{word}{count}\n" for word in words))
    with scratch_model(vocab=tmp_path / "words.txt") as model:
        assert [row.word for row in model.vocab()] == words
