import pytest
from hypothesis import HealthCheck, settings

import streamlm

pytest.register_assert_rewrite("support")
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "test.lm"


@pytest.fixture
def chat(path):
    with streamlm.open(path, write=True, order=3) as model:
        model.add(["I want to go", "I want to stay", "you want to go home"])
        yield model
