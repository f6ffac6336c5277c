"""What happens in a stream, and where that is sent."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal
from urllib.parse import unquote

import msgspec

from edgectl_agent.wire.errors import InputError
from edgectl_agent.wire.regions import Direction
from edgectl_agent.wire.urls import Url

EventType = Literal[
    "appeared", "left", "entered", "exited", "crossed", "classified", "source_lost", "source_back"
]
Box = tuple[float, float, float, float]  # left, top, right and bottom

MOST_DESTINATIONS = 8

_DISCOVERY_OPTION = re.compile(r"(?:discovery=([\w-]+))?")


class Change(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """An event as a stream's process reports it. Fields with no default are always in the JSON."""

    type: EventType
    track: int | None  # None for a classifier's class, and for the source's events
    label: str | None
    box: Box | None  # in the frame's pixels
    score: float | None = None
    zone: str | None = None
    line: str | None = None
    direction: Direction | None = None
    previous: str | None = None  # the class that a classifier had settled on before
    then: dict[str, Any] | None = None  # what the second model made of the object's latest crop
    result: Any = None  # of the first model's `postprocess`, for this frame
    reason: str | None = None  # why the source was lost, after `Url.scrub`


class Event(Change, frozen=True, kw_only=True):
    id: str
    number: int  # its place in the stream's log, from 1
    board: str
    stream: str
    time: float  # Unix seconds, by the board's clock
    model: str
    version: int | None  # None while the model has no version that serves
    count: int | None = None  # after it: objects in view or in the zone, or crossings that way
    snapshot: str | None = None  # the name of the frame's picture


class Counts(msgspec.Struct, frozen=True, kw_only=True):
    """What a stream's events add up to."""

    objects: int = 0  # in view now
    zones: dict[str, int] = {}  # objects in each now
    lines: dict[str, dict[Direction, int]] = {}  # crossings since the stream was added
    label: str | None = None  # a classifier's settled class
    source_lost: bool = False
    last_track: int = 0  # the highest in any event


class EventQuery(msgspec.Struct, frozen=True, kw_only=True):
    since: float = 0  # Unix seconds, by the board's clock
    after: int = 0  # an event's number
    wait: Annotated[float, msgspec.Meta(ge=0, le=60)] = 0  # seconds, if there is no later event


class EventPage(msgspec.Struct, frozen=True):
    events: list[Event]
    next: int  # pass as `after` to go on
    more: bool  # whether later events are stored already


class Destinations(msgspec.Struct, frozen=True, omit_defaults=True):
    urls: tuple[Url, ...] = ()
    ca_certificates: str | None = None  # PEM, trusted besides the board's own

    def __post_init__(self) -> None:
        if len(self.urls) > MOST_DESTINATIONS:
            message = f"A stream can have at most {MOST_DESTINATIONS} destinations."
            raise bad_destination(message, "Send to a broker, and let the others subscribe to it.")
        keys = [destination_key(url) for url in self.urls]
        for url, key in zip(self.urls, keys, strict=True):
            if is_broker(url):
                _check_broker(url)
            elif url.scheme not in ("http", "https"):
                hint = "Give an mqtt://, mqtts://, http:// or https:// URL."
                raise bad_destination(f"Events cannot be sent to {url}.", hint)
            if keys.count(key) > 1:
                raise bad_destination(f"{url} is given twice.", "Give it once.")


class DestinationStatus(msgspec.Struct, frozen=True, kw_only=True):
    url: str  # without its secrets, so two may look alike
    waiting: int  # events that it does not have yet
    missed: int  # events that it refused, or that were gone before it could take them
    fault: str | None  # why the last attempt failed


class EventsStatus(msgspec.Struct, frozen=True, kw_only=True):
    total: int  # since the stream was added
    counts: Counts
    destinations: list[DestinationStatus]
    fault: str | None  # why events or snapshots cannot be stored


def destination_key(url: Url) -> str:
    """Stands for a destination in the log. It shows no secret, and outlasts a new password."""
    import hashlib  # Workers import this module, and OpenSSL would cost each a megabyte.

    return hashlib.sha256(url.reveal_without_login().encode()).hexdigest()[:16]


def is_broker(url: Url) -> bool:
    return url.scheme in ("mqtt", "mqtts")


def chosen_topic(broker: Url) -> str:
    """The topic for events that the URL's path names, if it has one."""
    return unquote(broker.path).strip("/")


def discovery_prefix(broker: Url) -> str | None:
    """Where Home Assistant looks for entities, or None if it is not to be told."""
    prefix = broker.query.removeprefix("discovery=") or "homeassistant"
    return None if prefix == "off" else prefix


def bad_destination(message: str, hint: str) -> InputError:
    return InputError("bad_destination", message, hint)


def _check_broker(url: Url) -> None:
    topic = chosen_topic(url)
    if "+" in topic or "#" in topic or not topic.isprintable():
        message = f"The topic of {url} has a wildcard or a control character."
        raise bad_destination(message, "Give one topic, with no + or #.")
    if not _DISCOVERY_OPTION.fullmatch(url.query):
        hint = "A broker's URL takes only ?discovery=PREFIX or ?discovery=off."
        raise bad_destination(f"{url} has an unknown option.", hint)
    if url.password and not url.user:
        message = f"{url} has a password but no user."
        raise bad_destination(message, "Write it like mqtt://USER:PASSWORD@HOST.")
