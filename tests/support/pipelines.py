"""A receiver of notices, and the chains that must work on every runtime."""

import contextlib
import http.server
import json
import threading
import time

from .scenarios import after
from .user import unique, until

SECRET = "T0-very-secret-hook"


@contextlib.contextmanager
def receiver(*statuses, pause=0):
    """Yields a server with its `url` and the `messages` that it took. It first answers with `statuses`."""
    answers = list(statuses)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            message, status = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), (answers or [200])[0]
            del answers[:1]
            server.requests.append((self.path, self.headers))
            server.messages += [message] if status == 200 else []
            time.sleep(pause)
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.messages, server.requests = f"http://127.0.0.1:{server.server_port}/{SECRET}", [], []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def small(user):
    return "--code", "", "--memory", "256Mi", "--env", f"SPOT={user.folder}"


def step(user, name, command, *flags):
    return user.run("run", "--detach", "--name", name, *small(user), *flags, command)


def lines(user, name):
    path = user.folder / name
    return path.read_text().splitlines() if path.exists() else []


def _commands(prepare, train):
    """Each step, with its flags. Train fails if there is a file `bad`."""
    note = "echo $SUBMARINE_JOB >> $SPOT/order"
    return [
        (f"{after('go')}; {note}; echo $SUBMARINE_JOB > $SUBMARINE_OUTPUT_DIR/rows",),
        (f"{note}; test ! -e $SPOT/bad && cp in/rows $SUBMARINE_OUTPUT_DIR/model", "--data", f"job:{prepare}:in"),
        (
            f"{note}; cat model rows > $SPOT/seen",
            "--data",
            f"job:{train}/model:model",
            "--data",
            f"job:{prepare}/rows:rows",
        ),
    ]


def assert_three_jobs_chain(user):
    with receiver() as hook:
        for round_fails in (False, True):
            prepare, train, evaluate = names = list(map(unique, ("prepare", "train", "evaluate")))
            for name, (command, *flags) in zip(names, _commands(prepare, train), strict=True):
                step(user, name, command, *flags, "--notify", hook.url, "--notify-on", "failure").ok()
            until(lambda: f"Waiting for the end of {prepare}." == user.get(train)["message"], "train's master")  # noqa: B023
            assert {task["status"] for task in user.get(train)["instances"]} == {"Pending"}
            user.write("go")
            assert user.run("wait", evaluate).code == round_fails
            assert lines(user, "order") == names[: 2 if round_fails else 3]
            assert round_fails or lines(user, "seen") == [prepare, prepare]
            for name in ("go", "order"):
                (user.folder / name).unlink()
            user.write("bad")
        ended = user.get(evaluate)
        assert (ended["reason"], ended["attempts"]) == ("after_failed", []) and f"{train} is FAILED" in ended["message"]
        until(lambda: hook.messages, "the notice")
        time.sleep(2)
        assert [(message["job"], message["event"]) for message in hook.messages] == [(train, "failure")]
        assert hook.messages[0]["text"] == f"{train} FAILED: worker-0 exited with code 1."


def assert_three_schedules_chain(user, *login):
    prepare, train, evaluate = names = list(map(unique, ("prepare", "train", "evaluate")))
    whens = ("--schedule", "@every 2s", "--concurrency-policy", "Forbid"), ("--after", prepare), ("--after", train)
    with receiver() as hook:
        try:
            for name, when, (command, *flags) in zip(names, whens, _commands(prepare, train), strict=True):
                told = "--notify", hook.url, "--notify-on", "failure"
                user.run("cron", "run", "--name", name, *when, *small(user), *told, *login, *flags, command).ok()
            until(lambda: user.run("get", prepare).code == 0, "the first run")
            user.run("cron", "suspend", prepare).ok()
            user.write("go")
            first = user.get(prepare)["name"]
            until(
                lambda: "Succeeded" in next(x for x in user.run("cron", "list").out.splitlines() if evaluate in x), "it"
            )
            slot = first.rpartition("-")[2]
            assert lines(user, "order") == [f"{name}-{slot}" for name in names] and lines(user, "seen") == [first] * 2

            (user.folder / "go").unlink()
            user.write("bad")
            user.run("cron", "resume", prepare, *login).ok()
            until(lambda: user.get(prepare)["name"] != first, "the second run")
            user.run("cron", "suspend", prepare).ok()
            user.write("go")
            until(lambda: hook.messages, "the notice")
            time.sleep(12)  # Evaluate would have started within two ticks.
            assert [line.rpartition("-")[0] for line in lines(user, "order")[3:]] == [prepare, train]
            assert [message["job"] for message in hook.messages] == [user.get(train)["name"]]
            assert (user.get(train)["status"], user.get(evaluate)["name"]) == ("FAILED", f"{evaluate}-{slot}")
            user.run("run", "--name", unique("use"), *small(user), "--data", f"job:{train}:m", "cp m/model $SPOT").ok()
            assert lines(user, "model") == [first]
        finally:
            user.run("cron", "delete", *reversed(names))
