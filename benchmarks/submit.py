"""How long `job run` takes to return."""

from collections.abc import Iterator
from functools import partial

from . import peers
from .bench import ROUTES, Bench
from .report import Row, faster
from .timing import interleaved, seconds

_TIMES_FASTER = {"direct": 4, "services": 2}


def measure(bench: Bench) -> Iterator[Row]:
    contenders = {route: partial(bench.submit_only, route=route) for route in ROUTES}
    interleaved(1, contenders)  # The ResourceManager loads the classes of each route at its first use.
    results = interleaved(bench.rounds, contenders | {"skein": partial(peers.submit_with_skein, bench)})
    for route, label in ROUTES.items():
        work, skein = f"`job run` until it returns, {label}", seconds(results["skein"])
        yield faster(work, seconds(results[route]), "skein", skein, _TIMES_FASTER[route])
