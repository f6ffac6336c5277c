"""The running agent: its log, its two servers and its housekeeping."""

import asyncio
import gc
import logging
import resource
import signal
import time
from contextlib import AsyncExitStack, suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

import uvloop

from edgectl_agent.daemon import access
from edgectl_agent.daemon.agent import Agent, Ending
from edgectl_agent.daemon.management import management_server
from edgectl_agent.daemon.public.server import public_server
from edgectl_agent.system import memory, processes
from edgectl_agent.wire import VERSION, layout
from edgectl_agent.wire.errors import EdgectlError

log = logging.getLogger("agent")

_LOG_BYTES = 2 << 20
_TICK_SECONDS = 2
_COLLECT_SECONDS = 3600
_OPEN_FILES = 4096


def run(state: Path) -> Ending:
    """Serve until asked to stop or to restart. Raises if the agent cannot start."""
    _log_to(state / layout.LOG)
    _allow_many_connections()
    memory.keep_between_requests()
    gc.collect()
    gc.freeze()  # What was imported stays, and leaving it out makes a collection quick.
    try:
        return uvloop.run(_serve(state))
    except EdgectlError as error:
        log.error("Cannot start. %s", error)
        raise
    except OSError as error:
        log.exception("Cannot start.")
        hint = "Run `edgectl doctor`."
        raise EdgectlError("agent_stopped", f"The agent failed: {error}.", hint) from None


async def _serve(state: Path) -> Ending:
    agent = Agent(state)
    for ending in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(ending, agent.end, "stop")
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(agent.running())
        agent.url = await stack.enter_async_context(public_server(agent))
        await stack.enter_async_context(agent.running_apps(access.for_apps(agent)))
        await stack.enter_async_context(management_server(agent))
        log.info("Agent %s serves at %s", VERSION, agent.url)
        processes.notify_ready()
        housekeeping = asyncio.create_task(_keep_house(agent))
        stack.callback(housekeeping.cancel)
        outcome = await agent.ending
        log.info("Asked to %s.", outcome)
    return outcome


async def _keep_house(agent: Agent) -> None:
    collected = time.monotonic()
    while (agent.state / layout.PID_FILE).exists():
        processes.feed_watchdog()
        gc.collect()  # Python counts objects and not bytes, so it would leave dead bodies lying.
        memory.give_back()
        agent.deployments.drop_abandoned()
        agent.reserve_cores()
        agent.gpu_engines.review()
        if time.monotonic() - collected > _COLLECT_SECONDS:
            collected = time.monotonic()
            with suppress(OSError):
                await asyncio.to_thread(agent.blobs.collect)
                await asyncio.to_thread(agent.gpu_engines.collect)
        await asyncio.sleep(_TICK_SECONDS)
    agent.end("stop")  # Its folder was deleted, so nobody could reach it again.


def _log_to(path: Path) -> None:
    logging.raiseExceptions = False  # On a full disk, a line is lost and nothing else.
    handler = RotatingFileHandler(
        path, maxBytes=_LOG_BYTES, backupCount=1, encoding="utf-8", errors="backslashreplace"
    )
    logging.basicConfig(
        handlers=[handler],
        level=logging.INFO,
        format="%(asctime)s %(levelname)s %(name)s: %(message)s",
        datefmt="%Y-%m-%d %H:%M:%S",
    )


def _allow_many_connections() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < _OPEN_FILES:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(_OPEN_FILES, hard), hard))
