"""One commit of a model, ready for kernels."""

from typing import Any

import lmdb
import numpy as np

from streamlm.arrays import address
from streamlm.layout import RUN
from streamlm.store.manifest import decode_manifest
from streamlm.store.pieces import MappedRun
from streamlm.store.values import MANIFEST_KEY, unseal


class View:
    """It may be kept between calls, but its runs may be read only inside a transaction on the same commit."""

    def __init__(self, environment: lmdb.Environment, txn: lmdb.Transaction, previous: View | None) -> None:
        self.commit: int = txn.id()
        self.manifest = decode_manifest(unseal(MANIFEST_KEY, txn.get(MANIFEST_KEY)))
        mapped = previous.mapped if previous else {}
        self.mapped: dict[int, MappedRun] = {
            run.id: mapped.get(run.id) or MappedRun(environment, txn, run) for run in self.manifest.runs
        }
        self.runs = np.array([(address(each.table), each.run.size) for each in self.mapped.values()], RUN)
        # For whatever higher layers work out from these counts. It lasts until the counts change.
        same_runs = previous is not None and previous.manifest.runs == self.manifest.runs
        self.derived: dict[Any, Any] = previous.derived if previous and same_runs else {}
