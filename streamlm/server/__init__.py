"""The HTTP API and its page. The framework loads only when a server starts."""

from streamlm.server.running import serve

__all__ = ["serve"]
