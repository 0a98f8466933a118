import random
import re
import sys
import unicodedata
import uuid

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

import streamlm
from streamlm.settings import Settings
from streamlm.text.spaces import SEPARATORS
from streamlm.text.tokenizers import TOKENIZERS, Tokenizer

FAMILY = "👨\u200d👩\u200d👧"
PIECES = [*"aZ9 .:/-@<>_,'\"(=\n\t\x1b[é", "<s>", "://", "Jan", "www.", "ก", "เ", "\u0e49", "カ", "👍", "\u200d", "🇫"]
texts = st.one_of(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), st.text(max_size=12))
every_tokenizer = pytest.mark.parametrize("name", TOKENIZERS)


def tokenizer(name, **settings):
    return Tokenizer(Settings(tokenizer=name, **settings))


def cut(name, line, **settings):
    return re.findall(f"[^{SEPARATORS}]+", tokenizer(name, **settings).fragment(line).decode())


@pytest.mark.parametrize(
    ("line", "tokens"),
    [
        ("Hello, World!!", "hello , world ! !"),
        ("STRASSE Straße CAFE\u0301", "strasse strasse café"),
        ("don't re-run 'it' at 3.14, 1,000 or 9:30.", "don't re-run ' it ' at 3.14 , 1,000 or 9:30 ."),
        ("(see https://a.io/x_(y)?q=1#top), www.b.org.", "( see https://a.io/x_(y)?q=1#top ) , www.b.org ."),
        ("@Ann-Lee: mail bo.k+x@c.org #help", "@ann-lee : mail bo.k+x@c.org #help"),
        (f"ok{FAMILY}👍🏽🇫🇷🇩🇪❤️", f"ok {FAMILY} 👍🏽 🇫🇷 🇩🇪 ❤️"),
        ("यह थोड़ा अलग होगा।", "यह थोड़ा अलग होगा ।"),
        ("ไม่เป็นน้ำชา", "ไม่ เป็ น น้ำ ชา"),
        ("東京のサービスはITだ。", "東 京 の サービス は it だ 。"),
    ],
)
def test_words(line, tokens):
    assert cut("words", line) == tokens.split()


@pytest.mark.parametrize(
    ("line", "tokens"),
    [
        ("2025-01-31 09:41:07,123 WARN disk full", "<time> WARN disk full"),
        ("Mon Dec  5 05:12:56 PST 2005 up", "<time> <num> up"),
        ("[31/Jan/2025:09:41:07] May fail", "[ <time> ] May fail"),
        ("sshd[24977]: from 10.0.0.1:22, fe80::1 or ::1", "sshd [ <num> ]: from <ip> , <ip> or <ip>"),
        ("mac aa:bb:cc:dd:ee:ff port:80 12:ERROR:x", "mac <ip> port : <num> : ERROR : x"),
        ("took 1.5ms for 12 MB of job_7 as deadbeef", "took <num> for <num> of <num> as <num>"),
        ("drop blk_1 blk_-2 blk_3 now", "drop <num> now"),
        ("read /etc/passwd /tmp/a1 /find?q=x", "read /etc/passwd <path>"),
        ("to bo@c.org via https://c.org/a.", "to <email> via <url> ."),
        ('{"user":"root","n":-1}', '{" user ":" root "," n ": <num> }'),
        ("\x1b[1;31mERROR\x1b[0m java.io.IOException: gone", "ERROR java.io.IOException : gone"),
        ("连接失败3次", "连接失败 <num> 次"),
    ],
)
def test_log(line, tokens):
    assert cut("log", line) == tokens.split()


def test_log_lines_that_differ_only_in_what_varies_are_the_same():
    chance = random.Random(0)

    def line():
        ip = ".".join(str(chance.randrange(256)) for _ in range(4))
        mac = ":".join(f"{chance.randrange(256):02x}" for _ in range(6))
        day = f"{chance.choice(['Jan', 'May', 'Oct'])} {chance.randint(1, 28):2} {chance.randrange(24)}:05:59"
        request, digest = uuid.UUID(int=chance.getrandbits(128), version=4), f"{chance.getrandbits(32):08x}"
        return f"{day} id={request} sha {digest} from {ip} ({mac}) in {chance.uniform(-9, 9):.2g} s"

    assert len({tuple(cut("log", line())) for _ in range(3000)}) == 1


def test_chars_are_graphemes_and_spaces():
    chars = tokenizer("chars")
    tokens = cut("chars", f"e\u0301\tน้ำ कि{FAMILY}␣\n")
    assert list(map(chars.readable, tokens)) == ["é", " ", "น้ำ", " ", "कि", FAMILY, "␣"]


@given(st.text("a क\u094d\u093f\u0301\u200c\u200d\u0600\u1100\u1161\u11a8가각🇫␣␛") | st.text("a👍🏽\u200d\u200b🇫"))
def test_chars_are_the_standards_clusters(line):
    # A space or a stand-in always starts a token, even after a sign that the standard joins to what follows.
    line = unicodedata.normalize("NFC", re.sub("\u0600+(?=[ ␣␛])", "", line))
    assert list(map(tokenizer("chars").readable, cut("chars", line))) == regex.findall(r"\X", line)


def test_chars_model_counts_spaces_but_not_blank_lines(path):
    with streamlm.open(path, write=True, tokenizer="chars") as model:
        assert model.add(["to be", "   "]).tokens == 6
        assert [model.count(ngram) for ngram in (" ", "o b", "<s>t", "<s> t", "e</s>", "ob")] == [1, 1, 1, 1, 1, 0]
        assert model.score("  ") == model.score_many(["  "])[0] == model.score("")
        assert model.full_scores("  ") == model.full_scores("")
        assert model.prob("b", " ") > model.prob("b")


@every_tokenizer
@given(st.lists(st.one_of(texts, st.lists(st.text(min_size=1), max_size=3)), max_size=6))
def test_blocks_are_cut_as_their_lines_are(name, lines):
    whole = tokenizer(name).lines(lines)
    assert whole == b"".join(map(tokenizer(name).line, lines))
    assert whole.decode().count("\n") == len(lines)


@given(texts)
def test_words_loses_nothing(line):
    folded = unicodedata.normalize("NFC", unicodedata.normalize("NFC", line).casefold())
    assert "".join(cut("words", line)) == re.sub(f"[{SEPARATORS}]", "", folded)


@every_tokenizer
@given(st.lists(st.sampled_from(["क", "कि", "क्", "ก", "น้ำ", "ที่", "か\u309a", "x\u0323\u0308", ".", " ", "เ"])))
def test_no_mark_is_split_from_its_letter(name, pieces):
    assert not [token for token in cut(name, "".join(pieces)) if unicodedata.category(token[0]).startswith("M")]


@every_tokenizer
def test_markers_survive(name, path):
    with streamlm.open(path, write=True, tokenizer=name) as model:
        model.add(["<s> a </s>", "<UNK>", "<unk>"])
        assert [model.count(ngram) for ngram in ("<s> a </s>", "<unk>", "<s> <UNK> </s>")] == [1, 2, 2]


@every_tokenizer
def test_ready_made_tokens_stay_as_they_are(name, path):
    tokens = ["New York", "New␣York", "New\tYork", "\n", "10.0.0.1", "A,b"]
    assert list(map(tokenizer(name).readable, cut(name, tokens))) == tokens
    with streamlm.open(path, write=True, tokenizer=name) as model:
        assert model.add([tokens]).tokens == 7
        assert (model.stats().vocabulary, model.count(tuple(tokens[:2])), model.count(["New"])) == (8, 1, 0)


@pytest.mark.parametrize("line", [["a", ""], ["a", 1], b"a", 7])
def test_bad_lines_are_refused(chat, line):
    with pytest.raises(streamlm.Error, match="must be a str"):
        chat.add([line])


def test_separators_are_those_that_the_engine_cuts_at(chat):
    characters = [chr(point) for point in range(0x10000) if not 0xD800 <= point < 0xE000] + [chr(sys.maxunicode)]
    rows = [row for block in chat.score_blocks([f"a{each}a" for each in characters]) for row in block]
    cutting = [each for each, row in zip(characters, rows, strict=True) if row.tokens == 3]
    assert cutting == re.findall(f"[{SEPARATORS}]", "".join(characters))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("space", "a b , c"),
        ("words", 'well, (maybe) "not" now!'),
        ("words", "東京のサービスだ。"),
        ("chars", "a b,  c"),
        ("log", "<time> [error] user=root from <ip>: gone"),
    ],
)
def test_join_gives_readable_text(name, text):
    assert tokenizer(name).join(cut(name, text)) == text


def test_prefix_is_in_stored_form():
    assert tokenizer("words").prefix("CAFE\u0301") == "café"
    assert [tokenizer("chars").prefix(" ")] == cut("chars", " ")


def test_masks_are_stored_and_apply_to_questions(path):
    with streamlm.open(path, write=True, tokenizer="log", mask={"user": r"(?<=for )\w+", "k8s": "pod-[a-z]+"}) as model:
        model.add(["login for ann on pod-abc", "login for bo on pod-xy"])
    with streamlm.open(path) as model:
        assert model.count("for cy on pod-z") == model.count("for <user> on <k8s>") == 2
    with pytest.raises(streamlm.Error, match="created with mask user="):
        streamlm.open(path, mask="user=x")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tokenizer": "log", "mask": "user"}, "NAME=REGEX"),
        ({"tokenizer": "log", "mask": "s=x"}, "NAME=REGEX"),
        ({"tokenizer": "log", "mask": "user=("}, "no regular expression"),
        ({"tokenizer": "log", "mask": "user=x*"}, "matches empty text"),
        ({"mask": "user=x"}, "--tokenizer log"),
        ({"trace": "["}, "no regular expression"),
        ({"tokenizer": "bytes"}, "space, words, chars, log"),
    ],
)
def test_bad_settings_create_nothing(path, options, message):
    with pytest.raises(streamlm.Error, match=message):
        streamlm.open(path, write=True, **options)
    assert not path.exists()


def test_a_long_event_is_shortened_and_stays_distinct():
    first, second = (cut("space", f"job-1 {'word ' * 500}{last}", trace=r"job-\d+") for last in "ab")
    assert len(first) == len(second) == 1
    assert first != second
    assert len(first[0]) < 500
