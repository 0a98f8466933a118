"""One process's application."""

import contextlib
import gc
import logging
import multiprocessing
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from litestar import Litestar
from uvicorn.config import STARTUP_FAILURE

from streamlm.errors import Error
from streamlm.model import Model
from streamlm.server.access import Access
from streamlm.server.door import Door
from streamlm.server.failures import failure
from streamlm.server.metrics import Metrics
from streamlm.server.routes import all_routes
from streamlm.threads import repeating

# A request needs the GIL several times, and by default waits 5 ms each time that a slow one has it.
_SWITCH_SECONDS = 0.0002
_LOOK_SECONDS = 1.0


def warm_kernels(tokenizer: str) -> None:
    """Compile or load all that a request may need. It takes a model of its own, since the real one may be empty."""
    with (
        tempfile.TemporaryDirectory(prefix="streamlm-") as folder,
        Model(Path(folder, "warm.lm"), write=True, order=3, tokenizer=tokenizer) as model,
    ):
        model.add("a b c")
        model.add("a b d e f g h")
        model.score_many("a b")
        model.predict("a", k=1)
        model.predict("a", k=1, prefix="b")
        model.generate("a", seed=0)
        model.vocab(1)
        model.ngrams(2)


def _leave_with(supervisor: multiprocessing.process.BaseProcess) -> None:
    """Or else the workers of a killed server would keep its port."""
    supervisor.join()
    signal.raise_signal(signal.SIGTERM)


@contextlib.contextmanager
def _short_pauses() -> Iterator[None]:
    before = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_SECONDS)
    # A full collection stops every request, and would spend most of its time on the compiler's objects.
    gc.collect()
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
        sys.setswitchinterval(before)


def _keep_up(model: Model) -> None:
    """Or else an idle server would hold the file that `compact` replaced, and the forgotten text in it."""
    with contextlib.suppress(Error):  # the next request reports it
        model.stats()


def application(path: Path, access: Access, metrics_folder: str | None = None) -> Door:
    closing = contextlib.ExitStack()
    model = closing.enter_context(Model(path, write=access.write, create=False))
    warm_kernels(model.stats().tokenizer)
    metrics = Metrics(model, metrics_folder)
    app = Litestar(
        all_routes(model, access, metrics, closing),
        exception_handlers={Exception: failure},
        openapi_config=None,
        logging_config=None,
        debug=False,
        on_shutdown=[lambda: closing.close()],
    )
    closing.enter_context(_short_pauses())
    closing.enter_context(repeating(lambda: _keep_up(model), _LOOK_SECONDS))
    return Door(app, access, metrics)


def supervised_application(path: Path, access: Access, metrics_folder: str) -> Door:
    """For one worker of several."""
    threading.Thread(target=_leave_with, args=[multiprocessing.parent_process()], daemon=True).start()
    try:
        return application(path, access, metrics_folder)
    except Error as error:
        logging.getLogger("streamlm").error("%s", error)
        sys.exit(STARTUP_FAILURE)  # or else it would be started again and again
