"""The identity that a cloud's own library finds for this process, such as a role or a login."""

import asyncio
from abc import ABC, abstractmethod
from typing import ClassVar, Generic, TypeVar

from outlast.config.clouds import CLOUDS, Cloud
from outlast.contracts.calls import Diagnosis
from outlast.contracts.result import Reason
from outlast.providers.base import ProviderError
from outlast.providers.complaint import presentable
from outlast.secrets import redaction

FETCH_WAIT_S = 30

G = TypeVar("G")


class Identity(ABC, Generic[G]):
    """The library keeps a credential and renews it in time, so it is asked before every call.

    It blocks, at worst for a minute. So it runs on one thread, whose answer all waiting calls share.
    """

    cloud: ClassVar[Cloud]
    cure: ClassVar[str]

    def __init__(self) -> None:
        self._asking: asyncio.Task[G | Diagnosis] | None = None
        self._started_over = False
        """Whether that task looks for an identity anew."""
        self._must_start_over = True
        self._has_worked = False

    @abstractmethod
    def _find(self) -> None:
        """Makes the library look for an identity anew."""

    @abstractmethod
    def _current(self) -> G:
        """Its credential, which has been made known to redaction."""

    @abstractmethod
    def _reason(self, error: Exception) -> Reason: ...

    def _explain(self, error: Exception) -> str:
        return str(error)

    async def credential(self, *, fresh: bool) -> G:
        """`fresh` is for after the provider refused the last one. Raises ProviderError."""
        under_way = self._asking if self._asking and not self._asking.done() else None
        if fresh and not (under_way and self._started_over):
            self._must_start_over = True
            if under_way:  # its answer would be the one that was refused
                await self._answer(under_way)
        if self._asking is None or self._asking.done():
            self._started_over, self._must_start_over = self._must_start_over, False
            self._asking = asyncio.create_task(asyncio.to_thread(self._ask, self._started_over))
        return await self._answer(self._asking)

    async def _answer(self, asking: asyncio.Task[G | Diagnosis]) -> G:
        done, _ = await asyncio.wait([asking], timeout=FETCH_WAIT_S)
        if not done:
            message = f"No credentials for {self.cloud} came within {FETCH_WAIT_S} s."
            raise ProviderError(Diagnosis(reason="timeout", message=message, idle=True))
        if isinstance(answer := asking.result(), Diagnosis):
            raise ProviderError(answer)
        return answer

    def _ask(self, starts_over: bool) -> G | Diagnosis:
        for name in CLOUDS[self.cloud].secrets:
            redaction.remember_variable(name)
        try:
            if starts_over:
                self._find()
            credential = self._current()
        except Exception as error:  # the libraries also let out the errors of files, JSON and sockets
            self._must_start_over = True  # someone may log in meanwhile
            return self._diagnosed(error)
        self._has_worked = True
        return credential

    def _diagnosed(self, error: Exception) -> Diagnosis:
        if isinstance(error, ImportError):
            install = f"pip install 'outlast[{self.cloud}]'"
            message = f"Without a key, {self.cloud} needs its cloud's library. Run `{install}`."
            return Diagnosis(reason="config", message=message)
        reason = self._reason(error)
        if reason == "config" and self._has_worked:  # a metadata service that is down looks like none
            reason = "server_error"
        cure = "" if reason == "server_error" else f"{self.cure} "
        message = f"Cannot get credentials for {self.cloud}. {cure}Its library says: {self._explain(error)}"
        return Diagnosis(reason=reason, message=presentable(message, None))
