"""Runs `submarine` commands in the test's own process, which saves starting Python for each."""

import contextlib
import io
import logging
import os
import sys
from types import SimpleNamespace
from unittest import mock

import pytest

from submarine_py.cli import groups
from tests.support.user import Result, User


class InProcessUser(User):
    """A command has ended when `start` returns, so tests of signals and streams need a real `User`."""

    def start(self, *words, env=None):
        out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
        logger = logging.getLogger("submarine_py")
        with (
            contextlib.ExitStack() as stack,
            contextlib.chdir(self.folder),
            mock.patch.dict(os.environ, self.env | (env or {}), clear=True),
            mock.patch.multiple(sys, argv=["submarine", *map(str, words)], stdout=out, stderr=err),
            mock.patch.object(logger, "handlers", []),
        ):
            stack.callback(logger.setLevel, logger.level)
            code = groups.run()
        result = Result(code, out.buffer.getvalue(), err.buffer.getvalue().decode())
        assert "Traceback" not in result.err.partition("'s stderr:")[0], result.err
        return SimpleNamespace(result=lambda stdin=None: result)


@pytest.fixture
def in_process(tmp_path):
    """A user of the local runtime, like `local`, whose commands run in this process."""
    with InProcessUser(tmp_path, {"SUBMARINE_RUNTIME_CLASS": "local"}) as user:
        yield user
