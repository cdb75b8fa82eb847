"""A session belongs to the tenant of its first run or import."""

from typing import Protocol

from outlast.contracts.request import Request
from outlast.errors import InvalidRequest


class Owned(Protocol):
    @property
    def tenant(self) -> str | None: ...


def check_owner(session: Owned | None, tenant: str | None) -> None:
    """To have no tenant counts as one more. The message names no owner, as it may reach a customer."""
    if session is not None and session.tenant != tenant:
        asked = "a request without a tenant" if tenant is None else f"the tenant {tenant!r}"
        raise InvalidRequest(
            f"The session does not belong to {asked}. Name the tenant that began it, or use another session."
        )


def tenant_for(session: Owned | None, request: Request | None) -> str | None:
    """The request's, if the session may be its. A retry or a compaction has the session's."""
    if request is None:
        return session.tenant if session else None
    check_owner(session, request.tenant)
    return request.tenant
