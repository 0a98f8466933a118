import pytest

from cluster.dask_cluster import Dask
from streamlm.cluster import inputs


@pytest.fixture(scope="package")
def _dask(tmp_path_factory):
    with Dask(tmp_path_factory.mktemp("dask")) as running:
        yield running


@pytest.fixture
def dask(_dask, monkeypatch):
    """With tasks so small that a little text makes many."""
    monkeypatch.setattr(inputs, "LEAST_TASK_BYTES", 1000)
    monkeypatch.setattr("streamlm.cluster.counting._TASK_BYTES_BY_ORDER", 3 * 20_000)
    monkeypatch.setattr("streamlm.cluster.scoring._TASK_BYTES", 20_000)
    _dask.have_two_workers()
    return _dask
