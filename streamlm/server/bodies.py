"""What requests and answers hold. Fields have the names of the Python methods' arguments."""

from typing import Annotated

import msgspec
from msgspec import Meta

from streamlm.server import limits
from streamlm.smoothing import DEFAULT_SMOOTHING, FORMS

_LARGEST = (1 << 63) - 1
Text = Annotated[str, Meta(max_length=limits.MAX_TEXT_CHARACTERS)]
Name = Annotated[str, Meta(max_length=limits.MAX_NAME_CHARACTERS)]
Whole = Annotated[int, Meta(ge=0, le=_LARGEST)]
K = Annotated[int, Meta(ge=1, le=limits.MAX_K)]
Lines = Annotated[list[str | list[str]], Meta(max_length=limits.MAX_LINES, description="Each is text, or its tokens.")]
Texts = Annotated[list[str], Meta(max_length=limits.MAX_LINES)]
OneLine = Annotated[list[Text], Meta(max_length=1, description="Another way to give the text.")]


class Body(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """A misspelt field is refused, because ignoring it would give a wrong answer that looks right."""


class Estimated(Body, kw_only=True):
    smoothing: Annotated[str, Meta(max_length=limits.MAX_NAME_CHARACTERS, description=FORMS)] = DEFAULT_SMOOTHING


def _either(name: str, single: object, lines: object) -> None:
    if single and lines:
        raise ValueError(f"`{name}` and `lines` cannot go together")


class Count(Body):
    ngram: Text = ""
    lines: Lines = []

    def __post_init__(self) -> None:
        _either("ngram", self.ngram, self.lines)


class Prob(Estimated):
    word: Text
    context: Text = ""


class Score(Estimated):
    lines: Lines
    bos: bool = True
    eos: bool = True
    explain: bool = False

    def __post_init__(self) -> None:
        if self.explain and sum(len("".join(line)) for line in self.lines) > limits.MAX_EXPLAINED_CHARACTERS:
            raise ValueError(f"`explain` takes at most {limits.MAX_EXPLAINED_CHARACTERS:,} characters in all")


class Perplexity(Estimated):
    lines: Lines
    bos: bool = True
    eos: bool = True
    vocabulary_size: Whole | None = None


class Rank(Estimated):
    lines: Texts


class Filter(Estimated):
    lines: Texts
    max_perplexity: float | None = None
    min_perplexity: float = 0.0


class Predict(Estimated):
    text: Text = ""
    lines: OneLine = []
    k: K = 10
    prefix: Text = ""

    def __post_init__(self) -> None:
        _either("text", self.text, self.lines)


class Generate(Estimated):
    prompt: Text = ""
    lines: OneLine = []
    n: Annotated[int, Meta(ge=0, le=limits.MAX_GENERATED_LINES)] = 1
    seed: Whole | None = None
    temperature: Annotated[float, Meta(ge=0)] = 1.0
    max_tokens: Annotated[int, Meta(ge=0, le=limits.MAX_GENERATED_TOKENS)] = 100

    def __post_init__(self) -> None:
        _either("prompt", self.prompt, self.lines)
        if self.n * self.max_tokens > limits.MAX_GENERATED_TOKENS:
            raise ValueError(f"`n` times `max_tokens` can be at most {limits.MAX_GENERATED_TOKENS:,}")


class Vocab(Body):
    top: K = limits.MAX_K
    min_count: Whole | None = None
    count: Whole | None = None


class Ngrams(Body):
    order: Whole | None = None
    k: K = 20
    context: Text = ""


class Add(Body):
    lines: Lines
    checkpoint: tuple[Name, Whole] | None = None


class Checkpoint(Body):
    name: Name


class Results[Row](msgspec.Struct):
    results: list[Row]


class Counted(msgspec.Struct):
    count: int


class Worded(msgspec.Struct):
    text: str


class Position(msgspec.Struct):
    position: int | None


class Health(msgspec.Struct):
    status: str = "ok"


class Failure(msgspec.Struct):
    error: str
