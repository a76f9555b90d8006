"""A master for Python 3.6 that runs a test's calls: it evaluates each N.call file in a folder, and writes N.reply."""

import json
import os
import sys
import time

bundle, folder, *addresses = sys.argv[1:]
sys.path.insert(0, bundle)

from submarine_agent import yarn  # noqa: E402

client = yarn.ApplicationMasterClient(addresses, patience_seconds=240)
containers = {}
granted, completed, wanted = [], [], {}
deadline = time.monotonic() + 900


def ask(priority, count, resources=None):
    wanted[priority] = yarn.ResourceRequest(priority, resources or {"memory-mb": 128, "vcores": 1}, count)
    heartbeat()


def heartbeat(release=()):
    allocation = client.allocate(list(wanted.values()), list(release))
    for container in allocation.granted:
        containers[container.id] = container
        granted.append(container[:4])
        request = wanted[container.priority]
        wanted[container.priority] = request._replace(containers=max(request.containers - 1, 0))
    completed.extend(allocation.completed)


def start(container_id, command, files=None, environment=None):
    resources = {name: yarn.LocalResource(*fields) for name, fields in (files or {}).items()}
    context = yarn.LaunchContext(resources, environment or {}, command, yarn.container_tokens())
    client.start_container(containers[container_id], context)


def await_call(path):
    while not os.path.exists(path):
        if time.monotonic() > deadline or not os.path.isdir(folder):
            sys.exit(1)
        time.sleep(0.1)
        if is_beating:
            heartbeat()


def beat(on):
    global is_beating
    is_beating = on


client.register("localhost", -1, "")
is_beating = True
for number in range(10**6):
    path = os.path.join(folder, str(number))
    await_call(path + ".call")
    with open(path + ".call", encoding="utf-8") as call:
        try:
            reply = {"value": eval(call.read())}
        except OSError as error:
            reply = {"error": [type(error).__name__, getattr(error, "exception", None), str(error)]}
    with open(path + ".draft", "w") as draft:
        json.dump(reply, draft)
    os.rename(path + ".draft", path + ".reply")
