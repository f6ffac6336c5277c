"""Who may call the port. The token is made on the board, and kept only there."""

from __future__ import annotations

import functools
import hmac
import secrets
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from edgectl_agent.daemon.agent import Agent
from edgectl_agent.serving.errors import ForbiddenError, UnauthorizedError
from edgectl_agent.system import durable
from edgectl_agent.wire import layout
from edgectl_agent.wire.errors import EdgectlError


def admit(agent: Agent, path: str, headers: Mapping[str, str]) -> None:
    """Headers are looked up in lower case, which is how HTTP/2 sends them."""
    if not agent.config.needs_token:
        # Any web page that is open on the board can reach its loopback.
        if "origin" in headers:
            raise ForbiddenError(
                "web_page_refused",
                "Requests from web pages are refused.",
                "Call the model from the page's own server.",
            )
    elif path != "/healthz":
        scheme, _, given = headers.get("authorization", "").partition(" ")
        matches = _is(given, current(agent.state)) or (
            path == "/metrics" and _is(given, for_metrics(agent.state))
        )
        if not matches or scheme.lower() != "bearer":
            raise UnauthorizedError(
                "token_needed",
                "The token is missing or wrong.",
                "Send what `edgectl token` prints, as `Authorization: Bearer TOKEN`.",
            )


def credentials_in(headers: Mapping[str, str]) -> dict[str, str]:
    """All that `admit` looks at."""
    return {name: headers[name] for name in ("origin", "authorization") if name in headers}


def _is(given: str, token: str | None) -> bool:
    if not token:
        return False
    return hmac.compare_digest(given.strip().encode(errors="replace"), token.encode())


@functools.cache
def current(state: Path) -> str:
    path = state / layout.TOKEN
    return (path.exists() and path.read_text().strip()) or renew(state)


def for_metrics(state: Path) -> str | None:
    """Prometheus has one credential for a whole job, so `edgectl monitoring` gives this to all."""
    path = state / layout.METRICS_TOKEN
    return path.read_text().strip() if path.exists() else None


def renew(state: Path) -> str:
    """Replace the token. The old one stops working at once."""
    token = secrets.token_hex(24)
    durable.write(state / layout.TOKEN, f"{token}\n".encode())
    current.cache_clear()
    return token


def for_apps(agent: Agent) -> dict[str, str]:
    """The variables by which an app's client gets in."""
    config, variables = agent.config, {"EDGECTL_URL": agent.url}
    if config.needs_token:
        with suppress(EdgectlError):  # A full disk must not keep the agent from starting.
            current(agent.state)
        variables["EDGECTL_TOKEN_FILE"] = str(agent.state / layout.TOKEN)
    if config.tls:
        name = layout.AUTHORITY if config.own_certificate else layout.TLS_CERTIFICATE
        variables["EDGECTL_CA_FILE"] = str(agent.state / name)
    return variables
