"""A stream's events, for a program that follows them."""

from __future__ import annotations

import msgspec
from aiohttp import web

from edgectl_agent.daemon.public.exchange import Exchange
from edgectl_agent.daemon.public.replies import json_response
from edgectl_agent.wire.errors import InputError
from edgectl_agent.wire.events import EventQuery


async def page(exchange: Exchange, stream: str) -> web.Response:
    try:
        query = msgspec.convert(dict(exchange.request.query), EventQuery, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        hint = "Give `after`, `since` and `wait` as numbers."
        raise InputError("bad_request", f"The query is wrong: {error}.", hint) from None
    exchange.connections.excuse(exchange.request.transport)
    return json_response(await exchange.agent.streams.named(stream).events.page(query))
