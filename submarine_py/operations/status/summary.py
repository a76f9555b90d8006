"""Builds the `JobStatus` that callers see."""

import re

from ...agent.protocol.formats import TENSORBOARD, Outcome, RunEvent, RunState, TaskState, task_name
from ...agent.protocol.wording import name_list
from ...job.model import EndRule
from ...job.status import TENSORBOARD_LINK, Event, JobStatus, Reason, State, TaskStatus
from ...runtimes.base import Phase, Report, Runtime
from ...store.records import Record, RoleRecord


def summarize(
    runtime: Runtime, record: Record, state: RunState | None, report: Report | None, outcome: Outcome | None
) -> JobStatus:
    reason = Reason.of(outcome.reason) if outcome else None
    job_state, message = (reason.state, outcome.message) if outcome and reason else _live(record, state, report)
    ended = outcome and ((state and state.ended) or outcome.time)
    events = [RunEvent(record.created, "job", "Submitted", False)] if record.roles else []
    events += state.events if state else []
    if outcome and all(event.message != outcome.message for event in events):
        events.append(RunEvent(outcome.time, outcome.task or "job", outcome.message, job_state == State.FAILED))
    return JobStatus(
        name=record.name,
        state=job_state,
        message=message,
        reason=reason,
        failed_task=outcome.task if outcome else None,
        exit_code=outcome.exit_code if outcome else None,
        stderr_tail=outcome.stderr if outcome else "",
        run_id=record.run_id,
        runtime=runtime.name,
        application_id=record.application_id,
        user=record.user,
        queue=record.queue or (report.queue if report else None),
        priority=record.priority,
        framework=record.framework,
        labels={label.name: label.value for label in record.labels},
        created=record.created or None,
        started=state.started if state else None,
        ended=ended or None,
        input_path=record.input_path,
        checkpoint_path=record.checkpoint_path,
        saved_model_path=record.saved_model_path,
        run_parameters=record.run_parameters,
        commit=record.commit,
        attempt=state.attempt if state else 1,
        tasks=tuple(_task(role, i, state, ended or None) for role in record.roles for i in range(role.replicas)),
        links={} if outcome or not state else _links(record, state),
        events=tuple(Event(**event._asdict()) for event in events),
    )


def _live(record: Record, state: RunState | None, report: Report | None) -> tuple[State, str]:
    if state and state.outcome:
        return (
            State.RUNNING if state.started else State.PENDING
        ), f"{'Retrying' if state.will_retry else 'Ending'}: {state.outcome.message}"
    if state and state.started:
        return State.RUNNING, "The tasks are running" + (f" (attempt {state.attempt})." if state.attempt > 1 else ".")
    if state:
        needed = [role for role in record.roles if role.end_rule != EndRule.SIDECAR]
        names = (task_name(role.name, index) for role in needed for index in range(role.replicas))
        missing = [name for name in names if state.tasks.get(name, TaskState()).phase == "Pending"]
        return State.PENDING, f"Waiting for {name_list(missing)} to start." if missing else "Starting."
    if not report:
        return State.QUEUING, "Being submitted."
    if report.phase == Phase.QUEUED:
        if limit := re.search(r"(Queue|User)'s AM resource limit exceeded", report.diagnostics):
            whose = "its" if limit[1] == "Queue" else "your"
            return State.QUEUING, f"The queue {report.queue} is full: it runs as many jobs as {whose} limit allows."
        return State.QUEUING, "Waiting for YARN to start the job's master."
    if not record.roles:
        return State.RUNNING, "YARN says that the application is running."
    return State.PENDING, "Waiting for the first task to start."


def _links(record: Record, state: RunState) -> dict[str, str]:
    running = {name: task for name, task in state.tasks.items() if task.phase == "Running"}
    links = {}
    if tensorboard := running.get(task_name(TENSORBOARD, 0)):
        links[TENSORBOARD_LINK] = f"http://{tensorboard.ip}:{tensorboard.port}/"
    for link in record.links:
        if link.task in running:
            links[link.label] = f"{link.scheme}://{running[link.task].ip}:{link.port}/"
    return links


def _task(role: RoleRecord, index: int, state: RunState | None, job_ended: float | None) -> TaskStatus:
    task = state.tasks.get(task_name(role.name, index), TaskState()) if state else TaskState()
    # A leader that was killed leaves its tasks as they last were.
    overtaken = job_ended and task.ended is None
    return TaskStatus(
        role=role.name,
        index=index,
        state="Stopped" if overtaken else task.phase,
        resources=role.resources,
        exit_code=task.exit_code,
        node=task.node,
        ip=task.ip,
        container_id=task.container,
        started=task.started,
        ended=job_ended if overtaken else task.ended,
    )
