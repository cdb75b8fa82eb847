"""Keeps whatever is slow out of local activities, where it would hold up other runs and an abort."""

from typing import Any

from temporalio import activity, worker


class IsSlow(Exception):
    """Ends a local activity. Its workflow runs the step again, as a regular one."""


def slow() -> None:
    """Call it before anything slow, and before any write: a local activity begins anew as a regular one."""
    if activity.in_activity() and activity.info().is_local:
        raise IsSlow


class Echo(worker.Interceptor):
    """Hands back a result that a step is given, so that the history has its marker after all."""

    def intercept_activity(
        self, next: worker.ActivityInboundInterceptor
    ) -> worker.ActivityInboundInterceptor:
        return _Echoing(next)


class _Echoing(worker.ActivityInboundInterceptor):
    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        return input.args[1] if len(input.args) == 2 else await self.next.execute_activity(input)
