"""Each question's route is named after its function here, and answers with the rows of its command's `--json`."""

import math

from streamlm.exploring import Exploring
from streamlm.results import Evaluation, LineScore, NgramCount, Prediction, Probability, Ranked, WordCount
from streamlm.server import bodies
from streamlm.server.bodies import Counted, Results, Worded


def count(model: Exploring, body: bodies.Count) -> Results[Counted]:
    """How often an n-gram was seen, or each of `lines`."""
    return Results([Counted(model.count(ngram)) for ngram in body.lines or [body.ngram]])


def prob(model: Exploring, body: bodies.Prob) -> Results[Probability]:
    """The probability of a word in a context."""
    return Results([Probability.of(model.prob(body.word, body.context, smoothing=body.smoothing))])


def score(model: Exploring, body: bodies.Score) -> Results[LineScore]:
    """Each line's log10 probability, tokens, unknown words and perplexity."""
    blocks = model.score_blocks(body.lines, body.bos, body.eos, smoothing=body.smoothing, explain=body.explain)
    return Results([*rows for rows in blocks])


def perplexity(model: Exploring, body: bodies.Perplexity) -> Results[Evaluation]:
    """Perplexity pooled over all the lines."""
    size = body.vocabulary_size
    return Results([model.evaluate(body.lines, body.bos, body.eos, smoothing=body.smoothing, vocabulary_size=size)])


def rank(model: Exploring, body: bodies.Rank) -> Results[Ranked]:
    """The lines, the likeliest first."""
    return Results(model.rank(body.lines, smoothing=body.smoothing))


def filter(model: Exploring, body: bodies.Filter) -> Results[Worded]:
    """The lines whose perplexity is within bounds."""
    most = math.inf if body.max_perplexity is None else body.max_perplexity
    kept = model.filter(body.lines, max_perplexity=most, min_perplexity=body.min_perplexity, smoothing=body.smoothing)
    return Results(list(map(Worded, kept)))


def predict(model: Exploring, body: bodies.Predict) -> Results[Prediction]:
    """The likeliest next words after a line as typed so far."""
    text = body.text or "".join(body.lines)
    return Results(model.predict(text, body.k, prefix=body.prefix, smoothing=body.smoothing))


def generate(model: Exploring, body: bodies.Generate) -> Results[Worded]:
    """Made-up lines that start with the prompt."""
    texts = model.generate(
        body.prompt or "".join(body.lines),
        body.n,
        seed=body.seed,
        temperature=body.temperature,
        max_tokens=body.max_tokens,
        smoothing=body.smoothing,
    )
    return Results(list(map(Worded, texts)))


def vocab(model: Exploring, body: bodies.Vocab) -> Results[WordCount]:
    """Words by count."""
    return Results(model.vocab(body.top, min_count=body.min_count, count=body.count))


def ngrams(model: Exploring, body: bodies.Ngrams) -> Results[NgramCount]:
    """The most frequent n-grams of an order, or after a context."""
    return Results(model.ngrams(body.order, body.k, context=body.context))


QUESTIONS = count, prob, score, perplexity, rank, filter, predict, generate, vocab, ngrams
