import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import streamlm
from streamlm.trie.count import count_batch

pytest.register_assert_rewrite("support")
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "test.lm"


@pytest.fixture
def model(path):
    with streamlm.open(path, write=True, order=3) as opened:
        yield opened


@pytest.fixture
def chat(path):
    with streamlm.open(path, write=True, order=3) as model:
        model.add(["I want to go", "I want to stay", "you want to go home"])
        yield model


@pytest.fixture(scope="session")
def twins():
    """Pairs of words with the same hash."""
    batch = count_batch("".join(f"x{number}\n" for number in range(400_000)).encode(), 1)
    spelt = [batch.text[start : start + size].decode() for start, size in batch.words[["start", "size"]].tolist()]
    pairs = [(spelt[at], spelt[at + 1]) for at in np.flatnonzero(np.diff(batch.words["id"]) == 0)]
    assert len(pairs) >= 5
    return pairs
