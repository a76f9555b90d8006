"""What the agents, the master and the client must agree on: the channel, the stored formats and the wording."""

from .formats import ClusterMap, Manifest, Outcome, Plan, Problem, RolePlan, RunState, StorePath, TaskState
from .states import SEEN_FROM_INSIDE, EndRule, EventKind, OutputMode, Reason, State, TaskPhase, TrialState
from .wording import name_list, over_memory_message, role_of, start_deadline_message, task_name
