"""What the Java client's record needs beyond javaobj's defaults. tests/fuzz/test_fuzz_binary.py has the rest."""

import logging

import pytest

from submarine_py.common.files import FormatError
from submarine_py.store import java_record
from tests.fuzz.test_fuzz_binary import JOB_INFO, job_info


def test_korean_text_is_read_and_nothing_is_logged(caplog):
    caplog.set_level(logging.DEBUG)
    fields = {"CHECKPOINT_PATH": "/\ud55c\uae00/\U0001f680"}
    assert java_record.parse(job_info(fields)) == fields
    assert not caplog.records


def test_a_record_that_stops_short_anywhere_is_refused():
    for length in range(len(JOB_INFO)):
        with pytest.raises(FormatError):
            java_record.parse(JOB_INFO[:length])


def test_null_is_empty_text_and_any_other_object_is_refused():
    start = job_info({"a": "b"}).removesuffix(b"t\0\1bx")
    assert java_record.parse(start + b"px") == {"a": ""}
    with pytest.raises(FormatError, match="damaged"):
        java_record.parse(start + b"q\0\x7e\0\1x")  # A reference to the map itself.
