"""Runs JupyterLab on loopback, in the task's own Python, until it is idle.

Arguments: TOKEN_FILE IDLE_SECONDS [OPTION...]
"""

import os
import secrets
import sys
import time
from pathlib import Path


def main(token_file: str, idle_seconds: float, *own_flags: str) -> None:
    try:
        from jupyterlab.labapp import LabApp
        from tornado.ioloop import PeriodicCallback
    except ImportError as error:
        sys.exit(f"{sys.executable} cannot start JupyterLab: {error}")

    # Jupyter masks a token that it is given, and logs one that it makes.
    token = os.environ["JUPYTER_TOKEN"] = secrets.token_hex(24)
    # Kernels start among the notebooks, and should find the job's code all the same.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.getcwd(), os.environ.get("PYTHONPATH")]))
    os.environ["JUPYTER_RUNTIME_DIR"] = os.path.join(os.environ["WORK_DIR"], "__submarine_jupyter")
    options = {"ip": "127.0.0.1", "port": os.environ["SUBMARINE_PORT"], "port_retries": 0, "open_browser": False}
    options.update(allow_root=True, root_dir=os.environ["SUBMARINE_OUTPUT_DIR"])
    flags = [f"--ServerApp.{name}={value}" for name, value in options.items()]
    # The trash would be on the node, or among the outputs.
    flags += ["--FileContentsManager.delete_to_trash=False", "--LabApp.news_url=None"]
    server, last_use = LabApp.initialize_server(argv=[*flags, *own_flags]), time.time()

    def note_use(**_: object) -> None:
        nonlocal last_use
        last_use = time.time()

    def stop_if_idle() -> None:
        """Stops an idle server. Jupyter's own limit would count a forgotten tab's requests as use."""
        nonlocal last_use
        kernels = [server.kernel_manager.get_kernel(name) for name in server.kernel_manager.list_kernel_ids()]
        terminals = getattr(server.web_app.settings.get("terminal_manager"), "terminals", {}).values()
        last_use = max([last_use, *(each.last_activity.timestamp() for each in (*kernels, *terminals))])
        if any(kernel.execution_state == "busy" for kernel in kernels):
            note_use()
        if time.time() - last_use > idle_seconds:
            print(f"submarine: the notebook was idle for {idle_seconds:g} s, and ends.", flush=True)
            watch.stop()
            server.stop()

    def announce() -> None:
        Path(token_file).touch(0o600)
        Path(token_file).write_text(token)
        watch.start()

    server.contents_manager.register_post_save_hook(note_use)
    watch = PeriodicCallback(stop_if_idle, 1000)
    server.io_loop.add_callback(announce)
    server.start()


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]), *sys.argv[3:])
