"""The agent's settings, which the controller writes into the state folder."""

import msgspec

DEFAULT_PORT = 8501


class Limits(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    max_body_bytes: int = 32 << 20
    queue_length: int | None = None  # for each model. None: 128, or more for a very quick one
    request_seconds: float = 60  # a worker that takes longer has hung
    client_seconds: float = 30  # a client that sends or reads nothing for longer has gone
    worker_memory_bytes: int | None = None  # None: twice its size when warm, plus 256 MiB
    idle_worker_seconds: float = 10  # after which a worker that was added is ended
    kept_versions: int = 5  # of each model, the serving one included
    kept_bytes: int = 2 << 30  # of all versions that are not serving


class AgentConfig(msgspec.Struct, frozen=True, kw_only=True):
    format: int = 1
    port: int = DEFAULT_PORT  # 0 takes any free one
    address: str = "127.0.0.1"
    profile: str = "generic"
    total_rails: tuple[str, ...] = ()  # the power rails that add up to the board's draw
    sysroot: str = "/"  # where telemetry finds proc/ and sys/
    tls: bool = False
    own_certificate: bool = False  # for TLS, made on the board
    limits: Limits = Limits()

    @property
    def needs_token(self) -> bool:
        return self.address not in ("127.0.0.1", "::1", "localhost")
