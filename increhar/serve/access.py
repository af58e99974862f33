"""Access control: checks of the Host and Origin headers and of the token, for HTTP and WebSocket connections."""

import re
import secrets
from dataclasses import dataclass
from ipaddress import ip_address

from fastapi import HTTPException
from fastapi.requests import HTTPConnection

from increhar.errors import Command, IncreharError, Parameter

_TOKEN_PATTERN = re.compile(r"[!-~]{16,}")
_ORIGIN_PATTERN = re.compile(r"https?://([a-z0-9.-]+|\[[0-9a-f:]+\])(:\d+)?")


def is_loopback(host: str) -> bool:
    """Return whether `host` is "localhost" or a loopback IP address."""
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


@dataclass(frozen=True)
class AccessPolicy:
    """`token` is required of every API client. `allowed_origins` are the other sites whose pages may use the API."""

    token: str | None = None
    allowed_origins: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.token is not None and not _TOKEN_PATTERN.fullmatch(self.token):
            raise IncreharError(
                f"{Parameter('token')} must have 16 or more ASCII characters and no space. Generate one with: "
                'python -c "import secrets; print(secrets.token_urlsafe())"'
            )
        for origin in self.allowed_origins:
            if not _ORIGIN_PATTERN.fullmatch(origin):
                raise IncreharError(
                    f"{Parameter('origins', origin)} is not an origin. Pass one "
                    "such as http://localhost:3000, with no path."
                )

    def check_connection(self, connection: HTTPConnection) -> None:
        """Raise `HTTPException` 403 for a forbidden Host or Origin, and 401 for a missing or wrong token."""
        headers = connection.headers
        host = headers.get("host", "").lower()
        origin = headers.get("origin")
        # A site can resolve its host name to this machine (DNS rebinding), but cannot know the token.
        if not (self.token or is_loopback(re.sub(r":\d+$", "", host).strip("[]"))):
            raise HTTPException(403, f"Use the host name localhost. Any other needs {Command('serve', token=None)}.")
        if not connection.scope["path"].startswith("/api/"):  # the page holds no data
            return
        # An image or a link on another site sends no Origin.
        is_cross_site = not origin and headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if is_cross_site or origin not in (None, f"http://{host}", f"https://{host}", *self.allowed_origins):
            raise HTTPException(
                403, f"Another site may use this server only if {Command('serve', origins=None)} names it."
            )
        client_token = re.sub(r"(?i)^bearer ", "", headers.get("authorization", ""))
        if connection.scope["type"] == "websocket":  # a browser cannot add headers to a WebSocket
            client_token = connection.query_params.get("token", client_token)
        if self.token and not secrets.compare_digest(client_token.encode(), self.token.encode()):
            raise HTTPException(401, "Send the server's token as `Authorization: Bearer TOKEN`.")
