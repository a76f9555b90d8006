"""The rules that find a moment at which all tasks' outputs belong together, and that say what to commit.

The coordinator asks every task for a look, about once a second. A look is confirmed if all tasks' files had been still
for longer than the look took, since they then held those files at the same moment. The latest confirmed look is
uploaded and committed once in each interval. At the end, the last look takes its place unless a save was cut off.
"""

import re
from typing import Dict, Iterable, List, NamedTuple, Optional, Sequence, Set, Union

from ...common.protocol.snapshots import EMPTY_PART, LastLook, Look, Looked, Part, SentFile, ViewId, quiet_seconds

_FIRST_PAUSE_SECONDS = 3
_SHORTEST_PERIOD_SECONDS = 0.1
_ANSWERS_A_SECOND = 200
# A task spends at most one part in this many of its time on looks.
_SCAN_SHARE = 50
# A job that has been busy for this many quiet times is judged by its own pauses, if those are shorter.
_BUSY_QUIET_TIMES = 3
# A long save has pauses of its own, so such a job is judged by them only shortly before a snapshot would be forced.
_LONG_SAVE_SHARE = 0.8
# Files that are rewritten all the time get this long to settle, and can hold back only a few looks in a row.
_REWRITE_SECONDS, _MOST_LOOKS_HELD_BACK = 0.2, 3
_GOLDEN_RATIO = 0.618
# By task.
Moment = Dict[str, ViewId]


class AskForLook(NamedTuple):
    tasks: List[str]
    look: Look


class AskToSend(NamedTuple):
    task: str
    view: ViewId


class Commit(NamedTuple):
    """Asks the host to commit these parts, and then to call `committed`."""

    # By task, the chief first.
    parts: Dict[str, Part]
    # What is not part of the snapshot, by task.
    unfinished: Dict[str, Dict[str, SentFile]]
    # Uploads that no commit will use.
    abandoned: Set[str]
    is_last: bool


class Acknowledge(NamedTuple):
    """Tells a task that its outputs are stored, or which fault prevented that."""

    task: str
    fault: Optional[str]


Action = Union[AskForLook, AskToSend, Commit, Acknowledge]


class Snapshots:
    """Decides one attempt's snapshots. Call `advance` after each event and at the monotonic `deadline`."""

    def __init__(self, tasks: Sequence[str], interval: float, now: float, writers: Iterable[str] = ()) -> None:
        """The chief comes first in `tasks`. `writers` have saved more than logs in an earlier attempt."""
        self.writers = set(writers)
        self._tasks = list(tasks)
        self._interval = interval
        self._quiet = quiet_seconds(interval)
        self._running = set(tasks)
        self._parts: Dict[str, Dict[ViewId, Part]] = {task: {ViewId(): EMPTY_PART} for task in tasks}
        self._last_looks: Dict[str, LastLook] = {}
        self._still_since: Dict[str, float] = {}
        self._unacknowledged: Set[str] = set()
        # Once a task is stopped, has failed or is lost, no further look counts.
        self._is_ending = False
        self._stored: Moment = dict.fromkeys(tasks, ViewId())
        self._confirmed = self._stored
        self._sending: Optional[Moment] = None
        self._senders: Set[str] = set()
        self._committing: Optional[Moment] = None
        self._has_last_commit = False
        self._pause = min(_FIRST_PAUSE_SECONDS, interval)
        self._next_send = now + self._pause
        self._look = Look(0, self._quiet, 0)
        self._answers: Optional[Dict[str, Looked]] = None
        self._confirmed_look = self._looks_held_back = 0
        self._asked_at = self._confirmed_at = now
        self._next_look = now + self._quiet / 2
        self._longest_pause = 0.0
        # Whether the last look found a file open, and whether two in a row have since the last confirmed one.
        self._was_writing = self._is_long_save = False
        self._actions: List[Action] = []

    @property
    def is_over(self) -> bool:
        return self._has_last_commit and not self._committing

    @property
    def deadline(self) -> Optional[float]:
        if self._is_ending or not self._running:
            return None
        times = [self._next_look] if self._answers is None else []
        return min([*times, self._next_send] if self._has_news else times, default=None)

    def looked(self, task: str, answer: Looked, now: float) -> None:
        if self._answers is not None and task in self._running:
            self._answers[task] = answer
            if answer.view.without_logs if answer.view else answer.rewritten_seconds < 2 * self._quiet:
                self.writers.add(task)
            if len(self._answers) == len(self._running):
                self._judge_look(self._answers, now)

    def sent(self, task: str, part: Optional[Part], fault: Optional[str] = None) -> None:
        """Takes a task's upload. With no part and no fault, a file changed before it was uploaded."""
        if fault:
            self._acknowledge_all(fault)
        self._senders.discard(task)
        if part:
            self._parts[task][part.view] = part
        elif self._sending:
            self._confirmed = self._stored if self._confirmed == self._sending else self._confirmed

    def ended(self, task: str, last: Optional[LastLook], now: float) -> None:
        """Takes a task's end. With no last look, the task was lost or could not upload its files."""
        if task not in self._running:
            return
        self._running.remove(task)
        self._senders.discard(task)
        if last:
            self._last_looks[task], self._still_since[task] = last, now - last.still_seconds
            self._parts[task].update((part.view, part) for part in (*last.earlier, last.part))
            self._unacknowledged.add(task)
            self.writers.update([task] if last.part.view.without_logs else [])
        self._is_ending |= not (last and last.has_succeeded)
        if last and self._answers is not None:
            self._answers.pop(task, None)
        if self._answers is not None and len(self._answers) >= len(self._running) and not self._is_ending:
            self._judge_look(self._answers, now)

    def committed(self, fault: Optional[str]) -> None:
        assert self._committing
        moment, self._committing = self._committing, None
        if not fault:
            self._stored = self._confirmed if moment == self._confirmed else moment
            for task, parts in self._parts.items():
                self._parts[task] = {view: part for view, part in parts.items() if view >= moment[task]}
        if self._has_last_commit or fault:
            self._acknowledge_all(fault)

    def hurry(self, now: float) -> None:
        """Sends the latest confirmed look now, and the next ones as soon after as at a job's start."""
        self._pause, self._next_send = min(_FIRST_PAUSE_SECONDS, self._interval), now

    def look_now(self, now: float) -> None:
        self._next_look = min(self._next_look, now)

    def has_looked_since(self, moment: float) -> bool:
        """Whether a look that began at that moment or later has been judged, or none will come any more."""
        return self._is_ending or not self._running or (self._asked_at >= moment and self._answers is None)

    def advance(self, now: float) -> List[Action]:
        if self._sending and not self._senders and self._running:
            moment, self._sending = self._sending, None
            if all(view in self._parts[task] for task, view in moment.items()):
                self._commit(moment, {task: self._parts[task][moment[task]] for task in self._tasks}, {}, False)
        if not self._running and not self._committing and not self._has_last_commit:
            self._commit_last()
        if self._running and not self._is_ending:
            self._acknowledge_finished()
            if self._has_news and now >= self._next_send:
                self._send(now)
                return self.advance(now)
            if self._answers is None and now >= self._next_look:
                self._ask(now)
        actions, self._actions = self._actions, []
        return actions

    @property
    def _has_news(self) -> bool:
        # Equal moments are kept as one object, since comparing all tasks at each event would cost too much.
        return self._confirmed is not self._stored and not self._sending and not self._committing

    def _ask(self, now: float) -> None:
        busy = now - self._confirmed_at
        quiet: Optional[float] = self._quiet
        patience = max(2 * self._interval - 2 * self._quiet, (_BUSY_QUIET_TIMES + 1) * self._quiet)
        if busy > patience:
            quiet = None
        elif busy > (_LONG_SAVE_SHARE * patience if self._is_long_save else _BUSY_QUIET_TIMES * self._quiet):
            quiet = min(self._quiet, 0.7 * self._longest_pause)
        self._look, self._answers, self._asked_at = Look(self._look.number + 1, quiet, self._confirmed_look), {}, now
        self._actions.append(AskForLook(sorted(self._running), self._look))

    def _judge_look(self, answers: Dict[str, Looked], now: float) -> None:
        self._answers, took, quiet = None, now - self._asked_at, self._look.quiet
        slowest_scan = max((answer.scan_seconds for answer in answers.values()), default=0)
        # A shorter pause is found only by more frequent looks.
        pause = quiet / 2 if quiet and quiet < self._quiet else self._quiet
        period = max(pause / 2, _SHORTEST_PERIOD_SECONDS, len(self._tasks) / _ANSWERS_A_SECOND)
        # The period varies, so that the looks cannot keep step with a program's saves.
        period *= 1 - 0.4 * (self._look.number * _GOLDEN_RATIO % 1)
        self._next_look = now + max(period, min(_SCAN_SHARE * slowest_scan, self._interval / 3))
        views = {task: last.part.view for task, last in self._last_looks.items()}
        views.update((task, answer.view) for task, answer in answers.items() if answer.view)
        pauses = [self._asked_at - since for since in self._still_since.values()]
        still = min([*pauses, *(answer.still_seconds for answer in answers.values())])
        has_saved = any(view.without_logs for view in views.values()) or len(views) < len(self._tasks)
        self._longest_pause = max(self._longest_pause, still) if has_saved and quiet is not None else 0
        self._is_long_save |= self._was_writing and not still
        self._was_writing = not still
        # A wait for a slow task's answer does not count as time without a quiet moment.
        self._confirmed_at += took
        if self._is_ending or len(views) < len(self._tasks) or (quiet is not None and still <= max(quiet, took)):
            return
        rewritten = min((answer.rewritten_seconds for answer in answers.values()), default=_REWRITE_SECONDS)
        if quiet is not None and rewritten < _REWRITE_SECONDS and self._looks_held_back < _MOST_LOOKS_HELD_BACK:
            self._looks_held_back += 1
            return
        self._confirmed = self._stored if views == self._stored else views
        self._confirmed_look, self._confirmed_at = self._look.number, now
        self._looks_held_back, self._is_long_save = 0, False
        # A task that has finished keeps its container until its files are stored.
        if any(views[task] != self._stored[task] for task in self._unacknowledged):
            self._next_send = min(self._next_send, now)

    def _send(self, now: float) -> None:
        # Soon at first, for the user who watches a job start.
        self._pause = min(self._pause * 1.2, self._interval)
        self._next_send = now + max(self._pause - 2 * self._quiet, self._pause / 2)
        missing = [task for task, view in self._confirmed.items() if view not in self._parts[task]]
        if not self._running.issuperset(missing):
            self._confirmed = self._stored
            return
        self._sending, self._senders = self._confirmed, set(missing)
        self._actions += [AskToSend(task, self._confirmed[task]) for task in missing]

    def _acknowledge_all(self, fault: Optional[str]) -> None:
        """Answers the finished tasks. A lasting fault is told at once, so that none of them waits in vain."""
        self._actions += [Acknowledge(task, fault) for task in sorted(self._unacknowledged)]
        self._unacknowledged.clear()

    def _acknowledge_finished(self) -> None:
        for task in sorted(self._unacknowledged):
            if self._last_looks[task].part.view == self._stored[task]:
                self._unacknowledged.remove(task)
                self._actions.append(Acknowledge(task, None))

    def _commit(
        self, moment: Moment, parts: Dict[str, Part], unfinished: Dict[str, Dict[str, SentFile]], is_last: bool
    ) -> None:
        self._committing, self._has_last_commit = moment, is_last
        abandoned: Set[str] = set()
        for task, part in parts.items():
            older = (each for view, each in self._parts[task].items() if self._stored[task] < view < moment[task])
            abandoned.update(file.upload for each in older for file in each.files.values())
            abandoned.difference_update(file.upload for file in part.files.values())
        self._actions.append(Commit(parts, unfinished, abandoned, is_last))

    def _commit_last(self) -> None:
        lasts = self._last_looks
        if self._is_last_look_whole():
            parts = {task: self._parts[task][max(self._parts[task])] for task in self._tasks}
            parts.update((task, last.part) for task, last in lasts.items())
        else:
            moments = (self._parts_at(each) for each in (self._confirmed, self._sending, self._stored) if each)
            parts = next(filter(None, moments))
        unfinished = {}
        for task, last in lasts.items():
            logs = {path: file for path, file in last.part.files.items() if file.stands_alone}
            superseded = {path: version for path, version in last.part.superseded.items() if path in logs}
            part = parts[task]
            parts[task] = part._replace(files={**part.files, **logs}, superseded={**part.superseded, **superseded})
            kept = {file.upload for file in parts[task].files.values()}
            unfinished[task] = {path: file for path, file in last.part.files.items() if file.upload not in kept}
        self._commit({task: part.view for task, part in parts.items()}, parts, unfinished, True)

    def _is_last_look_whole(self) -> bool:
        lasts = self._last_looks
        lost = {task for task in self._tasks if task not in lasts or lasts[task].is_container_gone}
        missing = lost.union(task for task, last in lasts.items() if last.has_failed)
        if any(last.was_cut_off for last in lasts.values()) or not self.writers.isdisjoint(lost):
            return False

        def may_lack_a_part(task: str, last: LastLook) -> bool:
            is_news = last.part.view.without_logs != self._confirmed[task].without_logs
            if not is_news or len(missing) <= (task in missing) or (not lost and last.still_seconds >= self._quiet):
                return False
            # A program that ended well needed nothing from tasks that have never saved anything.
            has_ended_well = last.has_saved_at_stop or (last.has_succeeded and not lost)
            if not has_ended_well or not self.writers.isdisjoint(missing):
                return True
            # A lost task may have had a part that no look saw. Only an earlier save of the same kind rules that out.
            earlier = _kinds_of_file(part for view, part in self._parts[task].items() if view <= self._confirmed[task])
            return bool(lost) and not (earlier and earlier >= _kinds_of_file([last.part]))

        return not any(may_lack_a_part(*item) for item in lasts.items())

    def _parts_at(self, moment: Moment) -> Optional[Dict[str, Part]]:
        """Each task's part of that moment, with the latest logs that it sent. None if one of them is missing."""
        parts = {}
        for task in self._tasks:
            alike = [view for view in self._parts[task] if view.without_logs == moment[task].without_logs]
            if not alike:
                return None
            parts[task] = self._parts[task][max(alike)]
        return parts


def _kinds_of_file(parts: Iterable[Part]) -> Set[str]:
    """The paths of their saves without the numbers, which differ from one save to the next."""
    return {re.sub(r"\d+", "", path) for part in parts for path, file in part.files.items() if not file.stands_alone}
