import bz2
import gzip
import json
import lzma
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from xopen import xopen

import streamlm
from streamlm.limits import MAX_LINE_BYTES, MAX_NESTING
from streamlm.sources.records import Reading, Splitter

TEXTS = ["plain words", 'a "quote", a comma; more', "two\nlines", "café"]
CSV = 'id,text\n1,plain words\n2,"a ""quote"", a comma; more"\n3,"two\nlines"\n4,café\n'


@pytest.fixture
def read(tmp_path):
    def texts(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return [text for block in streamlm.Reader([tmp_path / name], **options).blocks() for text in block if text]

    return texts


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r").rstrip(),
        CSV.replace("id,text", "ID, Text "),
        "Text\nExported, today\n\n" + CSV,
        "Chat export,\n,\n" + CSV.replace("1,", "\n,\n1,"),
        CSV.replace("4,", "id,text\n4,"),
        'sep=;\nid;text\n1;plain words\n2;"a ""quote"", a comma; more"\n3;"two\nlines"\n4;café;;\n',
        'text\nplain words\n"a ""quote"", a comma; more"\n"two\nlines"\ncafé\n',
    ],
)
@pytest.mark.parametrize("field", [None, "text"])
def test_a_table_as_people_save_it(read, content, field):
    assert read("chat.CSV", content, field=field) == TEXTS


def test_a_tsv_may_quote_or_not(read):
    assert read("a.tsv", 'id\ttext\n1\t"two\nlines"\n2\t"say ""hi"""\n') == ["two\nlines", 'say "hi"']
    bare = ['"Hi" she said', '"Open', "between", 'shut"', '"last']
    assert read("b.tsv", "id\ttext\n" + "".join(f"1\t{text}\n" for text in bare)) == bare


def test_json_lines(read, caplog):
    records = [{"Message": {"parts": [{"a.b": text}]}} for text in TEXTS]
    assert read("a.jsonl", "\n\n".join(map(json.dumps, records)), field="message.parts.0.a.b") == TEXTS
    odd = '{"at": 1}\n{"text": "a"}\n{"text": null}\n{"TEXT": "b", "x": NaN}\n{"text": "\\ud83d"}\n{"text": 1.50}\n"c"'
    assert read("b.ndjson", odd) == ["a", "b", "\ufffd", "1.50", "c"]
    assert "line 1, has no field 'text'" in caplog.text
    deep = '{"text": "deep", "x": ' + "[" * MAX_NESTING + "]" * MAX_NESTING + "}\n"
    assert read("c.jsonl", 2 * deep) == ["deep", "deep"]


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.csv", CSV, {"field": "body"}, "no field 'body'; its fields are 'id', 'text'"),
        ("a.csv", "Title\nid;kind;note\n1;text;hi, you\n", {}, "its fields are 'id', 'kind', 'note'.*--field"),
        ("a.csv", "message,body\na,b\n", {}, "'message', 'body'.*--field"),
        ("a.csv", "Just some prose.\nAnd more.\n", {}, "--format text if it is not CSV"),
        ("a.csv", "id,text\n1,a,b\n", {}, "line 2, has 3 cells where the header has 2"),
        ("a.csv", 'id,text\n1,ok\n2,"open\n3,b\n', {}, "line 3, is not CSV"),
        ("a.jsonl", '{"a": {"b": "c"}, "d": 1}\n', {}, "its fields are 'a.b', 'd'"),
        ("a.jsonl", '{"a": "b"}\n', {"field": "text"}, "no field 'text'; its fields are 'a'"),
        ("a.jsonl", '{"text": {"b": "c"}}\n', {}, "more fields where text should be: 'b'"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', {}, "line 2, is not one whole JSON value"),
        ("a.json", '[{"text": "a"}]', {}, "not a JSON object.*jq"),
        ("a.jsonl", '{"text": "a"}\n{"text": "a", "x": ' + "[" * 200_000, {}, "line 2, is nested"),
        ("a.txt", "words\n", {"field": "text"}, "give its --format"),
        ("a.txt", b"fine\r\ncaf\xe9\n", {}, r"a\.txt, line 2, is not utf-8.*--encoding"),
        ("a.txt", "some words here\n".encode("utf-16-le"), {}, "--encoding"),
        ("a.txt", random.Random(0).randbytes(5000), {"errors": "replace"}, "binary"),
        ("a.gz", b"plain words", {}, "cannot decompress"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_bad_input_names_its_cause(read, name, content, options, message):
    with pytest.raises(streamlm.Error, match=message):
        read(name, content, **options)


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_compressed_files_whole_and_truncated(read, tmp_path, suffix):
    with xopen(tmp_path / f"made.{suffix}", "wb", threads=0) as file:
        file.write(CSV.encode())
    packed = (tmp_path / f"made.{suffix}").read_bytes()
    assert read(f"a.csv.{suffix}", packed) == read("no-suffix", packed, format="csv") == TEXTS
    with pytest.raises(streamlm.InputError, match="truncated"):
        read(f"b.csv.{suffix}", packed[:-6])


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_files_that_were_compressed_in_parts(read, compress):
    assert read("parts", compress(b"one\n") + compress(b"two\n")) == ["one", "two"]


def test_the_longest_line(read):
    assert list(map(len, read("a.txt", "a\n" + "x" * MAX_LINE_BYTES + "\r\nb"))) == [1, MAX_LINE_BYTES, 1]
    with pytest.raises(streamlm.InputError, match="line 2, is longer"):
        read("a.txt", "a\n" + "x" * (MAX_LINE_BYTES + 9) + "\nb")


def test_folders_and_globs(tmp_path, chat):
    for name in ("b.txt", "a[1].txt", "deep/c.txt", ".hidden/d.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    for source in (tmp_path, tmp_path / "**" / "*.txt", tmp_path / "**"):
        assert sorted(streamlm.Reader([source]).blocks()) == [["a[1].txt"], ["b.txt"], ["deep/c.txt"]]
    assert list(streamlm.Reader([tmp_path / "a[1].txt"]).blocks()) == [["a[1].txt"]]
    with pytest.raises(streamlm.InputError, match="matches no files"):
        streamlm.Reader([tmp_path / "*.log"])


@given(
    st.lists(st.tuples(st.text('aé\u0a0a\u0d00😀 ,"\n', max_size=6), st.sampled_from(["\n", "\r\n"])), max_size=8),
    st.sampled_from(["utf-8", "utf-16", "utf-16-be", "utf-32", "gb18030"]),
    st.booleans(),
    st.lists(st.integers(1, 9), min_size=1),
)
def test_records_do_not_depend_on_how_bytes_arrive_or_on_restarts(records, encoding, restart, sizes):
    rows = ['1,"' + text.replace('"', '""') + '"' + end for text, end in records]
    content = "".join(["id,text\n", *rows]).encode(encoding)
    reading = Reading("csv", None, encoding, None, False)
    splitter, blocks, offset = Splitter("test", reading), [], 0
    for size in [*sizes, len(content)]:
        blocks += filter(None, [splitter.feed(content[offset : offset + size])])
        offset += size
        if restart:
            blocks += filter(None, [splitter.pause()])
            used = sum(len(block.data) for block in blocks)
            splitter = Splitter("test", reading, splitter.place)
            blocks += filter(None, [splitter.feed(content[used:offset])])
    blocks += splitter.end()
    assert [text for block in blocks for text in block.texts] == [text for text, _ in records]
    if not restart:
        assert b"".join(part for block in blocks for part in (block.header, *block.originals)) == content


def test_json_under_another_name_is_reported_unless_text_is_asked_for(read, caplog):
    record = '{"text": "hello"}'
    assert read("a.log", f"{record}\n{record}\n", format="text") == [record] * 2
    assert read("a.log", "{braces} and {more}\n") == ["{braces} and {more}"]
    assert not caplog.messages
    assert read("a.log", f"{record}\n{record}\n") == [record] * 2
    assert ["--format jsonl" in message for message in caplog.messages] == [True]


def test_counts_and_other_programs_models_are_not_text(read, chat, tmp_path):
    with pytest.raises(streamlm.InputError, match="is a KenLM model"):
        read("k.bin", b"mmap lm http://kheafield.com/code format version 5\n\0\0")
    chat.export(tmp_path / "a.counts")
    for use in chat.forget, chat.perplexity, lambda reader: list(chat.filter(reader, max_perplexity=9)):
        with pytest.raises(streamlm.UsageError, match="only ingest takes"):
            use(streamlm.Reader([tmp_path / "a.counts"]))
