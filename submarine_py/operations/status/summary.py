"""Builds the `JobStatus` that callers see."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ...common.protocol import EndRule, EventKind, Reason, State, TaskPhase, name_list, role_of, task_name
from ...common.protocol.formats import Outcome, RunEvent, RunState, TaskState
from ...common.protocol.progress import describe_progress
from ...job import Attempt, Event, JobStatus, TaskStatus, TrialCounts
from ...runtimes import Phase, Report, Runtime
from ...store import Record, RoleRecord
from .advice import advice_on

_AS_RECORDED = ["name", "run_id", "application_id", "user", "priority", "framework", "run_parameters", "commit"]
_AS_RECORDED += ["input_path", "checkpoint_path", "saved_model_path", "route", "min_workers", "key"]
_AM_LIMIT_ADVICE = "The admin decides that in maximum-am-resource-percent."


def summarize(
    runtime: Runtime, record: Record, state: RunState | None, report: Report | None, outcome: Outcome | None
) -> JobStatus:
    reason = Reason.of(outcome.reason) if outcome else None
    ended = outcome and ((state and state.ended) or outcome.time)
    tasks = tuple(_tasks(record, state.tasks if state else {}, ended or None))
    job_state, message = (reason.state, outcome.message) if outcome and reason else _live_state(record, state, report)
    events = [RunEvent(record.created, "job", "Submitted", False)] if record.roles else []
    events += state.events if state else []
    if outcome and all(event.message != outcome.message for event in events):
        events.append(RunEvent(outcome.time, outcome.task or "job", outcome.message, job_state == State.FAILED))
    if outcome and state and record.outputs and (loss := _unsaved_outputs_warning(record, state, outcome)):
        events.append(RunEvent(outcome.time, "job", loss, True, EventKind.UNSAVED))
    return JobStatus(
        **{name: getattr(record, name) for name in _AS_RECORDED},
        state=job_state,
        message=message,
        reason=reason,
        failed_task=outcome.task if outcome else None,
        exit_code=outcome.exit_code if outcome else None,
        stderr_tail=outcome.stderr if outcome else "",
        runtime=runtime.name,
        queue=record.queue or (report.queue if report else None),
        labels={label.name: label.value for label in record.labels},
        environment=record.environment.public() if record.environment and record.environment.id else None,
        created=record.created or None,
        started=state.started if state else None,
        ended=ended or None,
        attempt=state.attempt if state else 1,
        attempts=tuple(_attempts(state, outcome)) if state else (),
        workers=(state and state.workers) or (record.workers if record.min_workers else None),
        trials=_trial_counts(record, state, outcome),
        files=_file_counts(state, outcome),
        after=tuple(record.after),
        snapshot_time=state.snapshot_time if state else None,
        tokens_end=state.tokens_end if state and not outcome else None,
        renews_tokens=record.has_keytab,
        tasks=tasks,
        links={} if outcome or not state else _links(record, state),
        events=tuple(Event(**event._asdict()) for event in events),
        metrics=state.metrics.values if state and state.metrics else {},
        advice=advice_on(record, state, reason) if state else "",
        **(_live_facts(state) if state and not outcome else {}),
    )


def _live_facts(state: RunState) -> dict[str, Any]:
    facts: dict[str, Any] = {"expected_end": state.metrics.expected_end if state.metrics and not state.stall else None}
    if state.stall:
        facts |= {"stalled_since": state.stall.since, "odd_process": state.stall.odd_process or None}
    if state.idle_gpus:
        facts |= {"idle_gpus": state.idle_gpus.idle, "gpus_idle_since": state.idle_gpus.since}
    return facts


def _unsaved_outputs_warning(record: Record, state: RunState, outcome: Outcome) -> str:
    """Names the tasks that a stop or a kill ended before they could store their last outputs."""
    sidecars = {role.name for role in record.roles[1:] if role.end_rule == EndRule.SIDECAR}
    ran = {name: task for name, task in state.tasks.items() if task.started and role_of(name) not in sidecars}
    if outcome.reason == Reason.STOPPED and state.ended:
        lost = [
            name for name, task in ran.items() if task.phase == TaskPhase.LOST and (task.ended or 0) >= outcome.time
        ]
    else:
        is_cut_short = not state.ended and outcome.reason != Reason.COMPLETED
        lost = [name for name, task in ran.items() if is_cut_short and task.phase == TaskPhase.RUNNING]
    if not lost:
        return ""
    return (
        f"The last outputs of {name_list(lost)} are in no snapshot. Any that could still be stored are in _unfinished."
    )


def _live_state(record: Record, state: RunState | None, report: Report | None) -> tuple[State, str]:
    if state:
        return describe_progress(state, {role.name: role.end_rule for role in record.roles})
    if not report:
        return State.QUEUING, "Being submitted."
    if report.phase == Phase.QUEUED:
        queue_is_full = f"The queue {report.queue} is full: it runs as many jobs as"
        if limit := re.search(r"(Queue|User)'s AM resource limit exceeded", report.diagnostics):
            whose = "its" if limit[1] == "Queue" else "your"
            return State.QUEUING, f"{queue_is_full} {whose} limit allows. {_AM_LIMIT_ADVICE}"
        if "exceeds maximum AM resource allowed" in report.diagnostics:
            return State.QUEUING, f"{queue_is_full} its maxAMShare allows."
        return State.QUEUING, "Waiting for YARN to start the job's master."
    if record.after:
        return State.PENDING, f"Waiting for the end of {name_list(name.partition('/')[0] for name in record.after)}."
    if not record.roles:
        return State.RUNNING, "YARN says that the application is running."
    return State.PENDING, "Waiting for the first task to start."


def _trial_counts(record: Record, state: RunState | None, outcome: Outcome | None) -> TrialCounts | None:
    if not record.trials:
        return None
    if not (trials := state and state.trials):
        return TrialCounts(total=record.trials)
    running = 0 if outcome else trials.running
    return TrialCounts(
        total=record.trials, succeeded=trials.succeeded, failed=trials.failed, running=running, stopped=trials.stopped
    )


def _file_counts(state: RunState | None, outcome: Outcome | None) -> TrialCounts | None:
    if not (files := state and state.files):
        return None
    return TrialCounts(**files._replace(running=0 if outcome else files.running)._asdict())


def _attempts(state: RunState, outcome: Outcome | None) -> Iterator[Attempt]:
    for attempt in state.attempts:
        # The coordinator may not have lived to see the end, or to learn its cause.
        ended_the_run = attempt is state.attempts[-1] and state.outcome and attempt.message == state.outcome.message
        if outcome and (attempt.ended is None or ended_the_run):
            attempt = attempt._replace(
                ended=attempt.ended or outcome.time, reason=outcome.reason, message=outcome.message
            )
        fields = attempt._asdict()
        fields["nodes"] = tuple(attempt.nodes)
        yield Attempt(**fields)


def _links(record: Record, state: RunState) -> dict[str, str]:
    running = {name: task for name, task in state.tasks.items() if task.phase == TaskPhase.RUNNING}
    links = {}
    for role in record.roles:
        if role.link_label and (task := running.get(task_name(role.name, 0))):
            links[role.link_label] = task.url()
    for link in record.links:
        if link.task in running:
            links[link.label] = running[link.task].url(link.scheme, link.port)
    return links


def _tasks(record: Record, known: dict[str, TaskState], job_ended: float | None) -> Iterator[TaskStatus]:
    """Each task's status, including tasks that the record has and the state does not have yet."""
    counts = Counter(map(role_of, known))
    for role in record.roles:
        for index in range(max(role.replicas, counts[role.name])):
            name = task_name(role.name, index)
            task = known.get(name, TaskState())
            if job_ended and task.ended is None:  # A coordinator that was killed leaves its tasks as they last were.
                task = task._replace(phase=TaskPhase.STOPPED, ended=job_ended)
            is_running = task.phase == TaskPhase.RUNNING and not job_ended
            yield TaskStatus(
                role=role.name,
                index=index,
                state=str(task.phase),
                resources=replace(role.resources, vcores=task.vcores) if task.vcores else role.resources,
                exit_code=task.exit_code,
                node=task.node,
                ip=task.ip,
                container_id=task.container,
                started=task.started,
                ended=task.ended,
                link=role.link_label,
                ports=_ports(record, role, name, task) if is_running else {},
                **_use(task, job_ended),
            )


def _use(task: TaskState, job_ended: float | None) -> dict[str, Any]:
    periods = [(each.granted, each.ended or job_ended) for each in task.containers if each.granted]
    # Releases 0.1 and 0.2 stored only when a task's last command ran.
    periods = periods or ([(task.started, task.ended)] if task.started else [])
    fields: dict[str, Any] = {
        "held_seconds": sum(max(0, end - start) for start, end in periods if end),
        "held_since": next((start for start, end in periods if not end), None),
    }
    if use := task.use:
        gpu = sum(use.gpu_percents) / len(use.gpu_percents) if use.gpu_percents else None
        fields |= {"peak_memory": use.peak_memory, "mean_cores": use.cores, "mean_gpu_percent": gpu}
    return fields


def _ports(record: Record, role: RoleRecord, name: str, task: TaskState) -> dict[str, int]:
    own = task.ports or {role.link_label or "main": task.port or 0}
    ports = own | {link.label: link.port for link in record.links if link.task == name}
    return {"-".join(label.lower().split()): port for label, port in ports.items()}
