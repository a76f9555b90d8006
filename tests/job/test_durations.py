import pytest

from submarine_py import InvalidInput, parse_duration
from submarine_py.cli.java import job_file


@pytest.mark.parametrize(("text", "seconds"), [("0", 0), ("30s", 30), (" 2H22m ", 8520), ("1.5d", 129_600)])
def test_reads(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "30", "-1s", "1ms", "1h 2m", "1.s", "9" * 10 + "s"])
def test_refuses(text):
    with pytest.raises(InvalidInput, match="is not a duration"):
        parse_duration(text)


def test_a_flag_is_named_in_the_refusal(in_process):
    in_process.run("wait", "j", "--timeout", "30").refused(2, "--timeout", "'30' is not a duration")


def test_a_job_file_takes_bare_seconds_where_the_flag_does(tmp_path):
    (path := tmp_path / "job.yaml").write_text("scheduling: {start_timeout: 90, finish_grace: 1m, running_timeout: 2h}")
    assert job_file.read(str(path)) == {"start_timeout": 90, "finish_grace": 60, "running_timeout": 7200}
    path.write_text("scheduling: {running_timeout: 90}")
    with pytest.raises(InvalidInput, match="a duration with units"):
        job_file.read(str(path))
