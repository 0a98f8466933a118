import gzip
import shutil

import msgspec
import pytest

import streamlm
from streamlm import Reader
from support import prose

LINES = prose(3000, seed=1)


@pytest.fixture
def model(path):
    with streamlm.open(path, write=True, order=3) as opened:
        opened.add(prose(2000))
        yield opened


@pytest.fixture
def files(tmp_path):
    rows = "id,text\r\n" + "".join(f'{number},"{line}\n{line}"\r\n' for number, line in enumerate(LINES))
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(rows.encode() * 2, 1))
    (tmp_path / "b.csv").write_bytes(rows.encode())
    (tmp_path / "c.txt").write_text("\n".join(LINES[:20]))
    (tmp_path / "d.txt").write_text("\n\n".join(LINES))
    return sorted(tmp_path.glob("[a-d].*"))


def test_perplexity_is_the_local_one(dask, model, files):
    options = {"eos": False, "smoothing": "witten-bell", "vocabulary_size": 5000}
    local = model.evaluate(Reader(files), **options)
    shared = model.evaluate(Reader(files), scheduler=dask.address, **options)
    assert msgspec.structs.astuple(shared) == pytest.approx(msgspec.structs.astuple(local), rel=1e-12)


def test_filter_keeps_order_and_one_commit_while_the_model_learns_and_a_worker_dies(dask, model, files):
    expected = b"".join(model.filter(Reader(files), max_perplexity=100))
    assert 100_000 < len(expected) < 600_000  # of 1 MB
    kept = model.filter(Reader(files), max_perplexity=100, scheduler=dask.address)
    first = next(kept)
    model.add(LINES)
    dask.kill(dask.workers[1])
    assert first + b"".join(kept) == expected


def test_workers_that_cannot_have_the_commit_say_so(dask, model, files):
    with model.snapshot() as frozen:
        assert frozen.perplexity(Reader(files[2]), scheduler=dask.client) == model.perplexity(Reader(files[2]))
        model.add("more")
        with pytest.raises(streamlm.ClusterError, match="finds other counts"):
            frozen.perplexity(Reader(files), scheduler=dask.client)
    shutil.rmtree(model.path)
    with pytest.raises(streamlm.ClusterError, match=r"a worker on .* cannot open the model: there is no model at"):
        model.perplexity(Reader(files), scheduler=dask.client)


@pytest.mark.parametrize(("change", "message"), [("unlink", "cannot read"), ("write_text", "not what the client saw")])
def test_workers_that_see_other_files_say_so(dask, model, files, change, message):
    kept = model.filter(Reader(files[3]), max_perplexity=100, scheduler=dask.client)
    next(kept)
    files[3].unlink() if change == "unlink" else files[3].write_text("other text\n")
    with pytest.raises(streamlm.ClusterError, match=message):
        list(kept)
