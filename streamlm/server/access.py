"""Who may ask: the names that the server goes by, the sites that it is closed to, and the token."""

import functools
import hmac
import ipaddress
import re
import socket
from collections.abc import Iterable, Mapping

from streamlm.errors import Error, UsageError

TOKEN_VARIABLE = "STREAMLM_TOKEN"
_TOKEN = re.compile(r"[!-~]{16,1024}")
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d{1,5})?", re.ASCII)
_TOKEN_REMEDY = f"set {TOKEN_VARIABLE} or give --token-file; `openssl rand -hex 16` makes one"

Headers = Mapping[bytes, bytes]


class RefusedError(Error):
    """A request is turned down with an HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@functools.lru_cache(64)
def _name_in(host: str) -> str | None:
    """A Host header without its port."""
    found = _HOST.fullmatch(host.lower())
    return found and (found[1] or found[2])


@functools.lru_cache(64)
def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _checked_name(host: str) -> str:
    if name := _name_in(host):
        return name
    raise UsageError(f"{host!r} is not a host name; give one such as lm.example.org, with no scheme or wildcard")


class Access:
    def __init__(
        self, host: str, address: str, *, token: str | None, write: bool, private: bool, allow_hosts: Iterable[str]
    ) -> None:
        """`address` is what `host` resolves to."""
        aliases = set(map(_checked_name, [allow_hosts] if isinstance(allow_hosts, str) else allow_hosts))
        self._loopback = ipaddress.ip_address(address).is_loopback
        self._names = {"localhost", host.lower(), *aliases, *(() if self._loopback else [socket.gethostname().lower()])}
        needs = {
            f"serving on {host} lets other machines read the model's text, so it": not self._loopback,
            "--allow-host lets others read the model's text through a proxy, so it": bool(aliases),
            "--private": private,
        }
        for what, needed in {**needs, "--write": write}.items():
            if needed and token is None:
                raise UsageError(f"{what} needs a token; {_TOKEN_REMEDY}")
        if token is not None and not _TOKEN.fullmatch(token):
            raise UsageError(f"a token takes 16 to 1,024 ASCII characters and no spaces; {_TOKEN_REMEDY}")
        self._token = (token or "").encode()
        self.write = write
        # Without writes, a token can be meant only for reads.
        self.private = any(needs.values()) or (token is not None and not write)

    def _is_own(self, host: str) -> bool:
        """Another site can point its name at this server, but it cannot be an address."""
        name = _name_in(host)
        if name is None or name in self._names:
            return name is not None
        address = _address(name)
        return address is not None and (address.is_loopback or not self._loopback)

    def check_site(self, headers: Headers, *, is_page: bool) -> None:
        host = headers.get(b"host", b"").decode("latin-1")
        if not self._is_own(host):
            raise RefusedError(403, "the Host header does not name this server; use its address, or add --allow-host")
        origin = headers.get(b"origin")
        foreign = origin is not None and origin.decode("latin-1").partition("://")[2].lower() != host.lower()
        # Browsers send no Origin for an image or a script. A link to the page is harmless.
        embedded = headers.get(b"sec-fetch-site", b"none") not in (b"none", b"same-origin") and not is_page
        if foreign or embedded:
            raise RefusedError(403, "the request's Origin is another web site; use this server's page, or a program")

    def check_token(self, headers: Headers) -> None:
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer":
            raise RefusedError(401, "this needs the server's token; send the header `Authorization: Bearer TOKEN`")
        if not hmac.compare_digest(given.strip(), self._token):
            raise RefusedError(401, "the token is wrong; send the one that the server was started with")

    def check_write(self, headers: Headers) -> None:
        if not self.write:
            raise RefusedError(403, "this server is read-only; start it with --write and a token")
        self.check_token(headers)

    def describe(self) -> str:
        if not self.write:
            return "read-only, and reads need the token" if self.private else "read-only"
        return "reads and writes need the token" if self.private else "reads are open, and writes need the token"
