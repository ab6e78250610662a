"""What a forge is to the server and to the commands."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from .faults import Faults, Kind, bad_gateway
from .model import Event, Json, User
from .project import Project
from .routing import Failure, Grant, Reply, Request


@dataclass(frozen=True)
class JobOptions:
    environment: str | None = None
    oidc: bool = True
    token: bool = True
    token_of: str | None = None
    permissions: list[str] | None = None
    merged_result: bool = False


@dataclass
class Job:
    event: Event
    sha: str
    directory: Path
    options: JobOptions
    variables: dict[str, str] = field(default_factory=dict)

    @property
    def workspace(self) -> Path:
        return self.directory / "workspace"


@dataclass(frozen=True)
class Call:
    """A request that was matched to a route and has yet to be carried out."""

    action: str
    write: bool
    run: Callable[[], Reply]


class Forge(ABC):
    name: str
    project: Project

    def __init__(self, origin: str) -> None:
        self.origin = origin
        self.faults = Faults()
        self.grants: dict[str, Grant] = {}

    def issue_token(self, prefix: str, user: User, scopes: set[str]) -> str:
        token = prefix + secrets.token_hex(18)
        self.grants[token] = Grant(user, frozenset(scopes))
        return token

    def answer(self, call: Call, fault: Kind | None) -> Reply:
        if fault == "error-before":
            return bad_gateway()
        if fault and fault != "error-after":
            return self.refusal(fault)
        try:
            reply = call.run()
        except Failure as failure:
            reply = failure.reply
        return bad_gateway() if fault else reply

    def install(self) -> None:  # noqa: B027
        """Downloads what the forge needs, ahead of the first request, which would time out waiting for it."""

    @abstractmethod
    def route(self, request: Request) -> Call: ...

    @abstractmethod
    def refusal(self, fault: Kind) -> Reply:
        """This forge's words for a rate limit, a missing permission or a missing thing."""

    @abstractmethod
    def commit(self, event: Event, options: JobOptions) -> str:
        """What the event's job checks out."""

    @abstractmethod
    def prepare(self, job: Job) -> None:
        """Writes the job's files and fills in its variables, as the runner does."""

    @abstractmethod
    def result(self, job: Job) -> Json:
        """What the runner would collect from a job that has ended."""
