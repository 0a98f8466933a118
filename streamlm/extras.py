"""The parts that are installed only on request."""

import importlib.util

from streamlm.errors import UsageError

_MODULES = {
    "server": ("litestar", "uvicorn", "httptools", "prometheus_client"),
    "cluster": ("distributed", "fsspec"),
}


def require(extra: str, purpose: str) -> None:
    if not all(map(importlib.util.find_spec, _MODULES[extra])):
        raise UsageError(
            f"{purpose} needs the {extra} extra; run `pip install '.[{extra}]'` in a clone of streamlm, "
            f"or `pip install 'streamlm[{extra}] @ URL'` with the URL of its wheel or git repository"
        )
