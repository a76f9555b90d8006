import json
import signal

import pytest
import requests

from tests.support import browser
from tests.support.parts import conda_env
from tests.support.user import unique, until

CELL = "import os, helper; open('made-by-cell', 'w').write(os.environ['SUBMARINE_JOB']); print(helper.ANSWER * 7)"
NOTEBOOK = {
    "cells": [{"cell_type": "code", "id": "a", "source": CELL, "metadata": {}, "outputs": [], "execution_count": None}],
    "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}},
    "nbformat": 4,
    "nbformat_minor": 5,
}


def start(user, name, *flags):
    path = f"PATH={conda_env('engines')}/bin:/usr/bin:/bin"
    command = user.start("notebook", "--name", name, "--memory", "2Gi", "--env", path, "--code", ".", *flags)
    url = command.process.stdout.readline().decode().strip()
    assert url, command.result().err
    return command, *url.split("/lab?token=")


@pytest.mark.variation
def test_a_cell_runs_in_a_browser_and_the_notebook_comes_back(anywhere):
    name = unique("notebook")
    anywhere.write("helper.py", "ANSWER = 6006")
    command, address, token = start(anywhere, name)
    file, login = f"{address}/api/contents/first.ipynb", {"Authorization": f"token {token}"}
    requests.put(file, json={"type": "notebook", "content": NOTEBOOK}, headers=login, timeout=60).raise_for_status()
    assert address.startswith("http://127.0.0.1:") and requests.get(file, timeout=60).status_code == 403
    with browser.Tab(f"{address}/lab/tree/first.ipynb?token={token}") as tab:
        is_ready = "/\\| Idle/.test(document.body.innerText) && !!document.querySelector('.jp-CodeCell .cm-content')"
        until(lambda: tab.evaluate(is_ready), "the kernel")
        tab.evaluate("document.querySelector('.jp-CodeCell .cm-content').focus()")
        tab.press_shift_enter()
        until(lambda: "42042" in tab.evaluate("document.body.innerText"), "the cell's output", 120)
    again, _, same_token = start(anywhere, name)
    again.process.send_signal(signal.SIGINT)
    assert again.result().code == 130 and same_token == token
    assert token not in anywhere.run("logs", name).ok().out + json.dumps(anywhere.get(name))
    command.process.send_signal(signal.SIGINT)
    assert command.result().code == 130 and anywhere.get(name)["status"] == "KILLED"

    command, address, token = start(anywhere, name, "--idle-timeout", "8s")
    listed = requests.get(f"{address}/api/contents", params={"token": token}, timeout=60).json()["content"]
    assert sorted(entry["name"] for entry in listed) == ["first.ipynb", "made-by-cell"]
    assert "SUCCEEDED" in command.result().ok().err and "was idle for 8 s" in anywhere.run("logs", name).out


@pytest.mark.slow
def test_with_building_turned_off_it_says_how_to_ship_jupyter(local):
    python = f"SUBMARINE_PYTHON={conda_env('python3.13')}/bin/python3"
    result = local.run("notebook", "--env", python, "--requirements", "")
    assert result.code == 1 and "No module named 'jupyterlab'" in result.err and "--python-env" in result.err


@pytest.mark.variation
def test_it_gets_jupyter_without_being_told(local):
    command = local.start("notebook", "--env", "PATH=/usr/bin:/bin")
    address, token = command.process.stdout.readline().decode().strip().split("/lab?token=")
    assert requests.post(f"{address}/api/kernels", params={"token": token}, timeout=120).json()["name"] == "python3"
    assert "JupyterLab" in requests.get(f"{address}/lab", params={"token": token}, timeout=60).text
    command.process.send_signal(signal.SIGINT)
    assert command.result().code == 130
