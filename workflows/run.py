"""`AgentRun`: one prompt, taken to its one outcome."""

from typing import Any

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from outlast.contracts.messages import LABELS_MEMO, Labels, Submission
from outlast.contracts.result import Result, Status
from outlast.workflows.active_run import ActiveRun
from outlast.workflows.inbox import Inbox
from outlast.workflows.lifecycle import Lifecycle
from outlast.workflows.loops import take_turn


@workflow.defn
class AgentRun:
    def __init__(self) -> None:
        self.lifecycle = Lifecycle()
        self.inbox = Inbox()

    @workflow.run
    async def run(self, *input: Any) -> Result:
        """Takes any input and checks it here, since one that cannot be decoded would wedge the session."""

        async def turn(run: ActiveRun) -> None:
            if (plan := run.plan).edition > 1:
                _label(Labels(agent=plan.agent, tenant=plan.tenant, resumes=plan.resumes))
            await take_turn(run, self.inbox)

        try:
            return await self.lifecycle.live(input, turn)
        except ApplicationError as failure:
            if failure.type != "aborted" and workflow.patched("label-reason"):
                sent = input[0] if input and isinstance(input[0], dict) else {}
                _label(
                    (_labels() or Labels.of(sent)).but(
                        reason=failure.type, had_begun=self.lifecycle.has_begun
                    )
                )
            raise

    @workflow.query
    def status(self) -> Status:
        return self.lifecycle.status().but(pending=self.inbox.pending)

    @workflow.update
    def approve(self, verdict: Any) -> None:
        self.inbox.decide(verdict, approved=True)

    @workflow.update
    def deny(self, verdict: Any) -> None:
        self.inbox.decide(verdict, approved=False)

    @workflow.update
    def tool_result(self, result: Any) -> None:
        self.inbox.supply(result)

    @approve.validator
    @deny.validator
    def _is_asked_for(self, verdict: Any) -> None:
        self.inbox.verdict(verdict)

    @tool_result.validator
    def _is_waited_for(self, result: Any) -> None:
        self.inbox.client_result(result)

    @workflow.signal
    def steer(self, submission: Submission) -> None:
        self.inbox.steering[submission.id] = submission

    @workflow.signal
    def withdraw(self, id: str) -> None:
        self.inbox.steering.pop(id, None)


def _labels() -> Labels | None:
    labels = workflow.memo_value(LABELS_MEMO, None)
    return None if labels is None else Labels.model_validate(labels)


def _label(labels: Labels) -> None:
    if labels != _labels():
        workflow.upsert_memo(labels.to_memo())
