"""Shows a job with Arena's fields, and with those that YARN users need too."""

import math
import time
from collections.abc import Mapping
from typing import Any

from ... import FRAMEWORKS, Attempt, GpuUsage, JobStatus, State, TaskStatus, TaskUsage
from .tables import UNKNOWN, Columns, block, duration, memory, moment, number

_HOLDING = ("Waiting", "Running")
_MOST_METRICS = 20


def trainer(job: JobStatus) -> str | None:
    return FRAMEWORKS[job.framework].kind.upper() if job.framework in FRAMEWORKS else None


def elapsed(item: JobStatus | TaskStatus | Attempt, since: float | None) -> float:
    return max(0.0, (item.ended or time.time()) - since) if since else 0


def job_duration(job: JobStatus) -> float:
    return elapsed(job, job.started or job.created)


def requested(job: JobStatus, kind: str) -> int | None:
    """The job's total of `gpus`, `vcores` or `memory_mb`."""
    return sum(getattr(task.resources, kind) for task in job.tasks) if job.tasks else None


def allocated_gpus(job: JobStatus) -> int | None:
    if job.state not in (State.PENDING, State.RUNNING) or not job.tasks:
        return job.held_gpus
    # Under Hadoop's service master, the coordinator runs in the chief's container, which stays until the job's end.
    coordinating = job.tasks[0] if job.route in ("services", None) and job.tasks[0].ip else None
    granted = [task for task in job.tasks if task.state in _HOLDING or (task.state == "Pending" and task.node)]
    holding = granted + ([coordinating] if coordinating and coordinating not in granted else [])
    return sum(task.resources.gpus for task in holding)


def gpu_totals(job: JobStatus) -> str:
    return f"Allocated/Requested GPUs of Job: {allocated_gpus(job) or 0}/{requested(job, 'gpus')}"


def total_memory(job: JobStatus) -> str | None:
    return memory(total) if (total := requested(job, "memory_mb")) else None


def hours(job: JobStatus, amount: float) -> str | None:
    return (f"{amount:.2f}" if amount >= 0.1 else f"{amount:.4f}".rstrip("0").rstrip(".")) if job.tasks else None


def progress(job: JobStatus) -> str | None:
    """The step, and the time that is left if that is known."""
    if "step" not in job.metrics:
        return None
    steps = "/".join(number(job.metrics[name]) for name in ("step", "total_steps") if name in job.metrics)
    return steps + (f", {duration(job.expected_end - time.time())} left" if job.expected_end else "")


def metrics_text(job: JobStatus, most: int) -> str:
    shown = [f"{name}={number(value)}" for name, value in job.metrics.items() if name not in ("step", "total_steps")]
    return ",".join(shown[:most] + ["..."] * (len(shown) > most))


def idle_gpus(job: JobStatus) -> str | None:
    return f"{job.idle_gpus} for {duration(time.time() - job.gpus_idle_since)}" if job.gpus_idle_since else None


def waste(job: JobStatus) -> str | None:
    """Says in a few words that the job is stalled, or has idle GPUs."""
    notes = [f"stalled since {moment(job.stalled_since)}"] if job.stalled_since else []
    notes += [f"{job.odd_process} differs"] if job.odd_process else []
    notes += [f"{job.idle_gpus} GPU idle since {moment(job.gpus_idle_since)}"] if job.idle_gpus else []
    return ", ".join(notes) or None


def shared_columns(all_queues: bool, time_title: str) -> Columns[JobStatus]:
    """The columns that both `list` and `top job` have. Arena titles the job's duration differently in each."""
    columns: Columns[JobStatus] = {
        "NAMESPACE": lambda job: job.queue,
        "NAME": lambda job: job.name,
        "STATUS": lambda job: job.state,
        "TRAINER": trainer,
        time_title: lambda job: duration(job_duration(job)),
        "GPU(Requested)": lambda job: requested(job, "gpus"),
        "GPU(Allocated)": allocated_gpus,
        "NODE": lambda job: job.tasks[0].ip if job.tasks else None,
        "VCORES": lambda job: requested(job, "vcores"),
        "MEMORY": total_memory,
    }
    if not all_queues:
        del columns["NAMESPACE"]
    return columns


def heading(job: JobStatus) -> str:
    fields = {
        "Name": job.name,
        "Status": job.state,
        "Namespace": job.queue,
        "Priority": job.priority,
        "Trainer": trainer(job),
        "Duration": duration(job_duration(job)),
        "CreateTime": moment(job.created),
        "EndTime": moment(job.ended),
        "ApplicationId": job.application_id,
    }
    optional: dict[str, object] = {
        "Reason": job.reason,
        "Message": job.message,
        "Outputs": job.checkpoint_path,
        "LastSnapshot": job.snapshot_time and f"{duration(max(0, time.time() - job.snapshot_time))} ago",
        "Commit": job.commit,
        "Environment": job.environment and f"{job.environment.id}: {job.environment}",
    }
    optional |= {"Step": progress(job), "Metrics": metrics_text(job, _MOST_METRICS).replace(",", ", ")}
    if job.vcore_hours:
        amounts = {"vcore": job.vcore_hours, "GiB": job.gib_hours, "GPU": job.gpu_hours}
        optional["Cost"] = ", ".join(f"{hours(job, amount)} {unit} hours" for unit, amount in amounts.items())
    optional["Advice"] = job.advice
    optional["Workers"] = job.min_workers and f"{job.workers}, and at least {job.min_workers}"
    for title, counts in (("Trials", job.trials), ("Files", job.files)):
        optional[title] = counts and (
            f"{counts.total}: {counts.succeeded} succeeded, {counts.failed} failed, {counts.running} running"
            + (f", {counts.stopped} stopped" if counts.stopped else "")
        )
    optional |= {"After": ", ".join(job.after), "Key": job.key}
    if job.tokens_end:
        optional["TokensEnd"] = moment(job.tokens_end) + (" (renewed by its keytab)" if job.renews_tokens else "")
    optional["Labels"] = ",".join(f"{name}={value}" for name, value in job.labels.items())
    return block(fields | {key: value for key, value in optional.items() if value})


def gpu_columns(gpu: GpuUsage | None) -> list[str | None]:
    if not gpu:
        return [None] * 3
    used, total = gpu.memory_used_bytes, gpu.memory_total_bytes
    return [
        gpu.index,
        None if gpu.percent is None else f"{gpu.percent:.1f}%",
        None if used is None or total is None else f"{used / 2**20:.1f}/{total / 2**20:.1f}(MiB)",
    ]


def document(job: JobStatus, usage: Mapping[str, TaskUsage] | None = None) -> dict[str, Any]:
    return {
        "uuid": job.run_id,
        "name": job.name,
        "namespace": job.queue or "",
        "duration": f"{int(job_duration(job))}s",
        "status": job.state,
        "trainer": (trainer(job) or "").lower(),
        "tensorboard": job.tensorboard_url or "",
        "chiefName": f"{job.name}-{job.tasks[0].name}" if job.tasks else "",
        "instances": [_instance(job, task, (usage or {}).get(task.name)) for task in job.tasks],
        "priority": UNKNOWN if job.priority is None else str(job.priority),
        "requestGPUs": requested(job, "gpus") or 0,
        "allocatedGPUs": allocated_gpus(job) or 0,
        "creationTimestamp": int(job.started or 0),
        "modelName": "",
        "modelVersion": "",
        "modelSource": "",
        "applicationId": job.application_id,
        "runtime": job.runtime,
        "route": job.route,
        "user": job.user,
        "queue": job.queue,
        "vcores": requested(job, "vcores"),
        "memoryMB": requested(job, "memory_mb"),
        "reason": job.reason,
        "message": job.message,
        "failedInstance": job.failed_task and f"{job.name}-{job.failed_task}",
        "exitCode": job.exit_code,
        "submitTimestamp": int(job.created or 0),
        "endTimestamp": int(job.ended or 0),
        "checkpointPath": job.checkpoint_path,
        "snapshotTimestamp": job.snapshot_time and int(job.snapshot_time),
        "commit": job.commit,
        "environment": job.environment,
        "attempt": job.attempt,
        "attempts": list(map(_attempt, job.attempts)),
        "workers": job.workers,
        "minWorkers": job.min_workers,
        "trials": job.trials,
        "files": job.files,
        "after": list(job.after),
        "key": job.key,
        "tokensEndTimestamp": job.tokens_end and int(job.tokens_end),
        "links": job.links,
        "labels": job.labels,
        "stalledTimestamp": job.stalled_since and int(job.stalled_since),
        "oddProcess": job.odd_process,
        "idleGPUs": job.idle_gpus,
        "gpusIdleTimestamp": job.gpus_idle_since and int(job.gpus_idle_since),
        # JSON has no NaN and no infinity.
        "metrics": {name: value if math.isfinite(value) else None for name, value in job.metrics.items()},
        "secondsLeft": job.expected_end and max(0, round(job.expected_end - time.time())),
        "vcoreHours": job.vcore_hours,
        "gibHours": job.gib_hours,
        "gpuHours": job.gpu_hours,
        "advice": job.advice,
    }


def _attempt(attempt: Attempt) -> dict[str, Any]:
    return {
        "number": attempt.number,
        "startTimestamp": int(attempt.started),
        "endTimestamp": int(attempt.ended or 0),
        "workers": attempt.workers,
        "nodes": list(attempt.nodes),
        "reason": attempt.reason,
        "message": attempt.message,
    }


def _instance(job: JobStatus, task: TaskStatus, usage: TaskUsage | None) -> dict[str, Any]:
    def metrics(gpu: GpuUsage) -> dict[str, float | None]:
        used, total = gpu.memory_used_bytes, gpu.memory_total_bytes
        return {"gpuDutyCycle": gpu.percent, "usedGPUMemory": used, "totalGPUMemory": total}

    return {
        "ip": task.ip or "",
        "status": task.state,
        "name": f"{job.name}-{task.name}",
        "age": f"{int(elapsed(task, task.started))}s",
        "node": task.node or UNKNOWN,
        "nodeIP": task.ip or UNKNOWN,
        "chief": task is job.tasks[0],
        "requestGPUs": task.resources.gpus,
        "gpuMetrics": {gpu.index: metrics(gpu) for gpu in (usage.gpus if usage else ())},
        "creationTimestamp": int(task.started or 0),
        "containerId": task.container_id,
        "vcores": task.resources.vcores,
        "memoryMB": task.resources.memory_mb,
        "exitCode": task.exit_code,
        "ports": task.ports,
        "usedCores": usage.cores if usage else None,
        "usedMemory": usage.memory_bytes if usage else None,
        "peakMemory": task.peak_memory,
        "meanCores": task.mean_cores,
        "meanGPUPercent": task.mean_gpu_percent,
    }
