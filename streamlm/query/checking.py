"""Check that a model's counts are those of some text, and that its summary figures are theirs."""

import numpy as np

from streamlm.errors import DamagedError
from streamlm.layout import ADJUSTED_TALLY, BOS, FIRST_WORD, RAW_TALLY, TALLY_TOP
from streamlm.progress import Progress
from streamlm.query.plan import Counts
from streamlm.trie.walk import Walk


def _require(holds: object, what: str) -> None:
    if not holds:
        raise DamagedError(f"its {what}")


def check_counts(counts: Counts, progress: Progress | None) -> None:
    manifest, order = counts.manifest, counts.manifest.settings.order
    sizes = manifest.ngrams
    done = lines = tokens = words = 0
    for length in range(1, order + 1):
        walk, tallies = Walk(counts.runs, length), np.zeros_like(manifest.tallies[0])
        continued = listed = 0
        for ids, found in walk.chunks():
            raw, adjusted, opening = found["raw"], found["adjusted"], ids[:, 0] == BOS
            listed += int(np.count_nonzero(raw))
            if length == 1:
                lines, words = lines + int(raw[opening].sum()), words + int((ids >= FIRST_WORD).sum())
                raw, adjusted, opening = raw[~opening], adjusted[~opening], opening[~opening]
                tokens += int(raw.sum())
            agree = np.where(opening | (length == order), adjusted == raw, (adjusted <= raw) & (adjusted >= (raw > 0)))
            _require(agree.all(), f"{length}-grams' raw and adjusted counts disagree")
            for tally, values in ((RAW_TALLY, raw), (ADJUSTED_TALLY, adjusted)):
                tallies[tally, 1:] += np.bincount(np.minimum(values, TALLY_TOP), minlength=TALLY_TOP + 1)[1:]
            continued += int(adjusted[~opening].sum())
            done += len(ids)
            if progress:
                progress("n-grams", done, sum(sizes))
        _require(not walk.faults, f"{length}-grams do not add up to their contexts' totals")
        _require(listed == sizes[length - 1], f"number of {length}-grams is wrong")
        if manifest.pruned:
            continue  # the rest counts n-grams that are gone
        _require(np.array_equal(tallies, manifest.tallies[length - 1]), f"counts of counts are wrong at order {length}")
        _require(length == order or continued == sizes[length], f"continuation counts are wrong at order {length}")
    _require((lines, tokens, words) == (manifest.lines, manifest.tokens, manifest.words), "totals are not its counts'")
