from submarine_py.common.rpc.master_protocol import Demand
from submarine_py.common.rpc.records import Allocation, Container, ContainerStatus, ResourceRequest


def wanting(count):
    return [ResourceRequest(0, {"memory-mb": 128}, count)]


def beat(demand, count, granted=(), completed=(), release=()):
    """Returns the counts and the releases that were sent, and the completions that were news."""
    asks, releases = demand.changes(wanting(count), list(release))
    reply = Allocation([Container(id, "", "", 0) for id in granted], [ContainerStatus(id, 0, "") for id in completed])
    news = demand.answered(asks, releases, reply)
    return [ask.containers for ask in asks], releases, [status.id for status in news.completed]


def test_a_count_is_sent_only_when_the_resource_manager_cannot_know_it():
    demand = Demand()
    assert beat(demand, 3) == ([3], [], [])
    assert beat(demand, 3, granted=["a"]) == ([], [], [])
    assert beat(demand, 2) == ([], [], [])
    assert beat(demand, 1, granted=["b"]) == ([1], [], [])
    # The count and the grant crossed.
    assert beat(demand, 0) == ([0], [], [])


def test_a_new_resource_manager_hears_everything_again_and_repeats_no_completion():
    demand = Demand()
    beat(demand, 3)
    beat(demand, 3, granted=["a", "b"])
    assert beat(demand, 1, completed=["a"], release=["b"]) == ([], ["b"], ["a"])
    demand.send_all_again()
    assert beat(demand, 1, completed=["a", "b"]) == ([1], ["b"], ["b"])
