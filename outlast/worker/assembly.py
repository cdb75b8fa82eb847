"""The composition root: builds the store, providers, harnesses and tools, and runs the workers."""

import asyncio
import logging
import signal
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta
from typing import Any

from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.common import RawValue
from temporalio.contrib.pydantic import PydanticPayloadConverter
from temporalio.converter import DataConverter
from temporalio.worker import Interceptor, PollerBehaviorSimpleMaximum, Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from outlast.activities.attempt import Attempts
from outlast.activities.auth_profile import AuthProfiles
from outlast.activities.compaction import Compactions
from outlast.activities.finish import Records
from outlast.activities.heartbeat import Heartbeats
from outlast.activities.prepare import Preparation
from outlast.activities.services import Services
from outlast.activities.sessions import SessionSteps
from outlast.activities.slow import Echo, slow
from outlast.activities.supervision import Supervision
from outlast.activities.tool import Tools
from outlast.client import connection
from outlast.config import Config, ConfigFile
from outlast.config.loading import NO_MODEL
from outlast.contracts import names
from outlast.errors import ConfigError
from outlast.harnesses.builtin import Builtin
from outlast.harnesses.registry import Registry
from outlast.plugins.host import PluginHost
from outlast.providers import catalogue, transport
from outlast.secrets.keys import Keys
from outlast.store import Store, store_url
from outlast.telemetry import logs
from outlast.telemetry import settings as telemetry
from outlast.tools.toolbox import Toolbox
from outlast.worker.schedules import HeartbeatSchedule
from outlast.workflows.heartbeat import HeartbeatPoll
from outlast.workflows.queue import SessionQueue
from outlast.workflows.run import AgentRun
from outlast.workflows.sessions import SessionCompact, SessionEdit

WORKFLOWS = [AgentRun, SessionQueue, SessionCompact, SessionEdit, HeartbeatPoll]
WATCHERS = 10_000

log = logging.getLogger("outlast.worker")


class Tolerant(PydanticPayloadConverter):
    """Hands on untyped input that is not JSON, so that the workflow can refuse it by name."""

    def from_payloads(self, payloads: Sequence[Payload], type_hints: list[type] | None = None) -> list[Any]:
        try:
            return super().from_payloads(payloads, type_hints)
        except (ValueError, KeyError):
            if type_hints:
                raise
            return [RawValue(payload) for payload in payloads]


CONVERTER = DataConverter(payload_converter_class=Tolerant)
# The import contracts keep these free of I/O. To import them anew for each run would only cost time.
RUNNER = SandboxedWorkflowRunner(
    SandboxRestrictions.default.with_passthrough_modules("outlast", "pydantic_core")
)


@asynccontextmanager
async def open_services() -> AsyncIterator[Services]:
    config_file = ConfigFile()
    config = config_file.read()
    if not any(agent.model for agent in config.agents.values()):
        raise ConfigError(NO_MODEL)
    async with AsyncExitStack() as stack:
        store = Store(store_url(config))
        stack.callback(store.close)
        http = await stack.enter_async_context(transport.new_client())
        harnesses, toolbox = Registry(Builtin(http)), Toolbox()
        stack.push_async_callback(harnesses.dispose)
        stack.push_async_callback(toolbox.aclose)
        services = Services(
            config_file, store, http, Keys(slow), harnesses, toolbox, PluginHost(harnesses, toolbox)
        )
        services.plugins.load_installed()
        await services.config()
        catalogue.load()
        yield services


@asynccontextmanager
async def open_observers(services: Services, client: Client) -> AsyncIterator[list[Interceptor]]:
    if not (wanted := telemetry.wanted()):
        yield []
        return
    from outlast.activities.telemetry import observing  # OpenTelemetry's SDK is slow to import

    async with observing(wanted, services, client) as observer:
        yield [observer]


def build_workers(
    client: Client, task_queue: str, services: Services, config: Config, observers: Sequence[Interceptor] = ()
) -> list[Worker]:
    """One for each lane. The first also runs the workflows, and their short steps."""
    attempts, tools, compactions = Attempts(services), Tools(services), Compactions(services)
    preparation, records, sessions = Preparation(services), Records(services), SessionSteps(services)
    heartbeats = Heartbeats(services)
    short_steps: list[Callable[..., Any]] = [
        *(preparation.prepare, preparation.steer, AuthProfiles(services).auth_profile),
        *(tools.screen_call, tools.settle_call, tools.collect_child),
        *(compactions.plan_compaction, compactions.commit_compaction),
        *(records.decision, records.remember, records.record, records.finish),
        *(sessions.if_busy, sessions.edit_session),
        *(heartbeats.plan_poll, heartbeats.raise_alert),
    ]
    interceptors = [Echo(), Supervision(config.worker.stream_interval), *observers]

    def lane(
        name: str,
        slots: int,
        *activities: Callable[..., Any],
        drain_s: float = config.worker.drain,
        **more: Any,
    ) -> Worker:
        return Worker(
            client,
            task_queue=name,
            activities=activities,
            max_concurrent_activities=slots,
            # Each open poll of a frozen worker swallows a task, which then waits for its heartbeat timeout.
            activity_task_poller_behavior=PollerBehaviorSimpleMaximum(2),
            interceptors=interceptors,
            graceful_shutdown_timeout=timedelta(seconds=drain_s),
            max_heartbeat_throttle_interval=timedelta(seconds=0.1),
            **more,
        )

    return [
        lane(
            task_queue,
            config.lanes.models,
            attempts.attempt,
            *short_steps,
            workflows=WORKFLOWS,
            workflow_runner=RUNNER,
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
        ),
        lane(names.tool_lane(task_queue), config.lanes.tools, tools.tool),
        lane(
            names.compaction_lane(task_queue),
            config.lanes.compactions,
            compactions.summarise,
            attempts.harness_compaction,
        ),
        lane(names.watch_lane(task_queue), WATCHERS, sessions.await_session, *short_steps, drain_s=0),
    ]


async def serve() -> None:
    """Works until SIGTERM or SIGINT, and then lets the steps that it has begun finish."""
    logs.configure()
    stop = asyncio.Event()
    async with open_services() as services, AsyncExitStack() as stack:
        client, task_queue = await connection.connect(converter=CONVERTER), connection.task_queue()
        observers = await stack.enter_async_context(open_observers(services, client))
        workers = build_workers(client, task_queue, services, services.config_file.read(), observers)
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with asyncio.TaskGroup() as running:
            for worker in workers:
                running.create_task(worker.run())
            scheduling = running.create_task(
                HeartbeatSchedule(client, task_queue).follow(services.config_file)
            )
            log.info("worker ready", extra={"fields": {"task_queue": task_queue}})
            await stop.wait()
            log.info("draining")
            scheduling.cancel()
            await asyncio.gather(*(worker.shutdown() for worker in workers))
