import functools
import sys
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamlm.settings import Settings
from streamlm.text.normalizing import normalized
from streamlm.text.tokenizers import TOKENIZERS, Tokenizer

nfc, nfd = (functools.partial(unicodedata.normalize, form) for form in ("NFC", "NFD"))
EVERY = [chr(point) for point in range(sys.maxunicode + 1) if not 0xD800 <= point < 0xE000]
COMPOSED = [each for each in filter(unicodedata.decomposition, EVERY) if nfd(each) != each] + ["가", "각"]
MARKS = list(filter(unicodedata.combining, EVERY))
JOINING = sorted({part for each in COMPOSED for part in nfd(each)[1:]})
composed = st.sampled_from(COMPOSED)
pieces = st.one_of(
    composed,
    composed.map(nfd),
    composed.map(lambda each: nfc(nfd(each)[:-1])),
    st.sampled_from(MARKS),
    st.sampled_from(JOINING),
    st.sampled_from(["a", "seven a", " ", "\n", "\u0345", "\ufeff"]),
    st.characters(codec="utf-8"),
)
texts = st.lists(pieces, max_size=8).map("".join)


def check(lines):
    done = normalized("\n".join(lines).encode()).decode().split("\n")
    assert [line for line, result in zip(lines, done, strict=True) if result != nfc(line)] == []


@settings(max_examples=300)
@given(texts)
def test_any_text_becomes_its_nfc(text):
    assert normalized(text.encode()).decode() == nfc(text)


def test_a_mark_at_any_place_in_latin_or_cyrillic():
    words = "a" * 40, "\u00e2" * 20, "\u0438" * 20, "e\u0438\u00fc" * 10
    check([word[:at] + mark + word[at:] for word in words for at in range(len(word)) for mark in "\u0301\u0306\u0323"])
    check([chr(point) * 20 + mark + " " * 20 for point in range(0x20, 0x500) for mark in ("", "\u0301", "\u0323")])


def test_every_character_and_every_pair_that_could_compose():
    check([each for each in EVERY if unicodedata.category(each) not in ("Cn", "Co", "Cc")])
    starters = {start for each in COMPOSED if nfc(each) == each for start in (each, nfd(each)[0])}
    check([starter + second for starter in starters for second in JOINING])
    check([nfc(nfd(each)[:-1]) + between + nfd(each)[-1] for each in COMPOSED for between in "\u0334\u0316\u0305"])


@pytest.mark.parametrize(
    "line",
    [
        "यह थोड़ा अलग होगा।",
        "தமிழ் மொழி பாடம்",
        "বাংলায় যাওয়া",
        "ไม่เป็นน้ำชา",
        "한국어",
        "Tiếng Việt",
        "مَسْأَلَةٌ",
        "東京だ。",
        "👍🏽❤️",
    ],
)
def test_usual_text_is_not_rewritten(line):
    text = nfc(line).encode() + b"\n"
    assert normalized(text) is text


@pytest.mark.parametrize("name", TOKENIZERS)
@given(st.sampled_from(["", "क "]), texts)
def test_tokenizers_cut_all_spellings_alike(name, start, text):
    tokenizer, line = Tokenizer(Settings(tokenizer=name)), start + text
    assert tokenizer.lines([line, nfd(line)]) == tokenizer.line(line) * 2 == tokenizer.line(nfc(line)) * 2


@given(texts)
def test_words_are_folded_as_their_nfc_is(text):
    words = Tokenizer(Settings(tokenizer="words"))
    assert words.prefix(text) == Tokenizer(Settings()).prefix(nfc(text).casefold())
