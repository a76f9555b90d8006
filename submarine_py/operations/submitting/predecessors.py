"""Finds the live runs that a job must wait for: those of `after`, and those whose outputs are its data."""

from ...common.protocol import State
from ...common.protocol.data import LateData
from ...common.protocol.formats import PLAN_FILE, AwaitedRun, Plan
from ...errors import InvalidInput, JobNotFound
from ...job import Job
from ...runtimes import Runtime
from ..lookup import find_ours
from ..run import Run
from ..status.reading import observe

_MOST_AWAITED = 100


class Predecessors:
    def __init__(self, runtime: Runtime, job: Job) -> None:
        self._runtime = runtime
        self._direct: dict[str, AwaitedRun] = {}
        self._earlier: dict[str, AwaitedRun] = {}
        for name in job.after:
            run = self.find(name)
            if not (status := observe(run).status).state.ended:
                self.add(run)
            elif status.state != State.SUCCEEDED:
                raise InvalidInput(f"{job.name} would never start: {status.name} is {status.state}. {status.message}")

    @property
    def names(self) -> list[str]:
        """The runs that the job itself waits for, each as NAME/RUN_ID."""
        return list(self._direct)

    @property
    def awaited(self) -> list[AwaitedRun]:
        """Those runs, and the ones that they wait for in turn."""
        return list((self._earlier | self._direct).values())

    def find(self, name: str, as_data: bool = False) -> Run:
        try:
            return find_ours(self._runtime, name, latest_success=as_data)
        except JobNotFound as error:
            raise InvalidInput(str(error)) from None

    def add(self, run: Run, needs_success: bool = True, data: LateData | None = None) -> None:
        record, plan = run.record, run.load(PLAN_FILE, Plan)
        if not record.application_id or not plan:
            raise InvalidInput(f"{record.name} is still being submitted. Submit this job once that is done.")
        name = f"{record.name}/{record.run_id}"
        known = self._direct.get(name)
        self._direct[name] = AwaitedRun(
            job=record.name,
            run_folder=plan.run_folder,
            application_id=record.application_id,
            needs_success=needs_success or bool(known and known.needs_success),
            data=[*(known.data if known else ()), *filter(None, [data])],
            lists_outputs=record.lists_outputs,
        )
        for each in plan.after:
            earlier = AwaitedRun(each.job, each.run_folder, each.application_id, is_direct=False)
            self._earlier[f"{each.job}/{each.run_folder.rpartition('/')[2]}"] = earlier
        if len(self.awaited) > _MOST_AWAITED:
            raise InvalidInput(f"A job may wait for {_MOST_AWAITED} live runs, with those that they wait for.")
