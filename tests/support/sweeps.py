"""Sweeps as a user starts and reads them."""

import json

from .user import unique, until

OUT = "$SUBMARINE_OUTPUT_DIR"


class Swept:
    def __init__(self, user, *words, name=None, wait=True):
        self.user, self.name = user, name or unique("sweep")
        flags = [] if "--memory" in words else ["--memory", "256Mi"]
        flags += ["--env", f"SPOT={user.folder}", *["--wait"] * wait]
        self.command = user.start("sweep", "--name", self.name, *flags, *words)

    def result(self):
        return self.command.result()

    def get(self):
        return self.user.get(self.name)

    def trials(self, *flags):
        return self.user.run("trials", self.name, "-o", "json", *flags).json()

    def column(self, key):
        return [trial[key] for trial in self.trials()]

    def await_trials(self, condition):
        def look():
            shown = self.user.run("trials", self.name, "-o", "json")
            return shown.code == 0 and condition(trials := json.loads(shown.raw)) and trials

        return until(look, "the trials")

    def await_states(self, *states):
        return self.await_trials(lambda trials: tuple(trial["state"] for trial in trials) == states)

    def log(self, trial, *flags):
        return self.user.run("logs", self.name, "--trial", trial, *flags).ok().out

    def download(self, *flags):
        folder = self.user.folder / unique("got")
        self.user.run("download", self.name, folder, *flags).ok()
        return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}
