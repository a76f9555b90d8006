import pytest

from submarine_py import InvalidInput, Job, Role, Sweep, Trial, TrialState
from submarine_py.cli.output import trial_view

ROWS = [{"lr": "1e-3", "tag": "a, é"}, {"lr": "0.10", "tag": "b"}]


def job(command, **fields):
    worker = Role(name="worker", command=command, resources="memory=1G")
    return Job(**{"name": "j", "roles": [worker], "sweep": Sweep.grid({"lr": [0.1], "x": [True]})} | fields)


@pytest.mark.parametrize(
    "text",
    [
        'lr,tag\n1e-3,"a, é"\n0.10,b\n',
        '\ufeff\r\n lr , tag \r\n1e-3, "a, é" \r\n\r\n0.10 ,b\r\n,\r\n',
        "sep=;\rlr;tag;\r1e-3;a, é;\r0.10;b;",
        "lr\ttag\n1e-3\ta, é\n0.10\tb",
        '\n{"lr": 1e-3, "tag": "a, \\u00e9"}\r\n\n{"tag": "b", "lr": 0.10}',
    ],
)
def test_a_file_as_users_save_it(tmp_path, text):
    (tmp_path / "trials").write_bytes(text.encode())
    assert Sweep.read(tmp_path / "trials").trials == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "has no trials"),
        (b"lr,depth\n", "has no trials"),
        (b"\nlr,depth\n1,2\n3\n", "line 4 do not match"),
        (b"lr\n0,1\n", "line 2 do not match"),
        (b'lr\n"open\n2\n', "check the quotes"),
        (b"lr,lr\n1,2\n", "lr is given twice"),
        (b"lr,LR\n1,2\n", "LR is given twice"),
        (b"0.1,3\n0.2,5\n", "cannot name a parameter"),
        (b'{"lr": 1}\n{"depth": 2}\n', "Trials 1 and 2 differ"),
        (b'{"lr": 1, "lr": 2}', "lr is given twice"),
        (b'{\n"lr": 1\n}', "line 1 is not JSON"),
        (b'{"lr": 1}\n3', "line 2 is not an object"),
        (b'# mine\n{"lr": 1}', "line 1 is a comment"),
        (b'[{"lr": 1}]', "one JSON array"),
        (b'{"lr": "\\u0000"}', "NUL"),
        ("lr\n1\n".encode("utf-16"), "in UTF-8"),
        (b"n\n" + b"1\n" * 20_001, "20,000 trials"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, message):
    (tmp_path / "trials").write_bytes(content)
    with pytest.raises(InvalidInput, match=message):
        Sweep.read(tmp_path / "trials")


@pytest.mark.parametrize("command", ["date +%Y-%m-%dT%H:%M", "printf '%s%s %d%%' %LR%%x%", "echo 5% 6% %''depth%"])
def test_not_every_percent_sign_is_a_placeholder(command):
    assert job(command).is_pool


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--param", "lr=1", "echo %depth%"], "uses %depth%, but the parameters are lr"),
        (["--param", "lr=1", "echo %y%"], "uses %y%"),
        (["--param", "lr=1", "--param", "lr=2", "true"], "given twice"),
        (["--param", "a-b=1", "--param", "a_b=2", "true"], "given twice"),
        (["--param", "lr=", "true"], "no values"),
        (["--param", "lr=1,", "true"], "empty value"),
        (["--param", "input_path=1", "true"], "another name"),
        ([f"--param=p{n}=0,1,2,3,4,5,6,7,8,9" for n in range(12)] + ["true"], "20,000 trials"),
        (["true"], "either as --param"),
        (["--trials", "missing.csv", "true"], "Cannot read missing.csv"),
        (["--param", "lr=1", "--min-workers", 1, "true"], "takes no --min-workers"),
        (["--param", "lr=1", "--data-shard", ".:in", "true"], "takes no shards"),
        (["--param", "lr=1", "--framework", "mpi", "true"], "runs alone"),
    ],
)
def test_bad_flags_store_nothing(local, words, message):
    local.run("sweep", "--name", "j", *words).refused(2, message)
    assert not local.home.exists()


def test_a_dry_run_lists_the_trials_without_their_secrets(local):
    words = ["--param", 'a=1,"2,3"', "--param", "api_token=hunter22,hunter33", "--parallel", 9, "echo %a%"]
    shown = local.run("sweep", "--name", "j", "--dry-run", *words)
    assert shown.json()["trials"] == [{"a": a, "api_token": "***"} for a in ("1", "1", "2,3", "2,3")]
    assert shown.json()["roles"][0]["replicas"] == 4 and "hunter" not in shown.out


def trials(*losses):
    made = []
    for number, (state, loss) in enumerate(losses, 1):
        metrics = {} if loss is None else {"loss": loss}
        parameters = {"size": str(12 - number), "state": "=cmd()"}
        made.append(Trial(number=number, parameters=parameters, state=TrialState(state), metrics=metrics))
    return made


def test_sorting_never_puts_a_failed_trial_or_a_missing_number_first():
    good = "SUCCEEDED"
    listed = trials((good, float("nan")), ("FAILED", 0), (good, 2), (good, None), (good, 1), ("FAILED", 9))
    orders = {key: [trial.number for trial in trial_view.sort(listed, key)] for key in ("loss", "-LOSS", "size")}
    assert orders == {"loss": [5, 3, 2, 6, 1, 4], "-LOSS": [3, 5, 6, 2, 1, 4], "size": [6, 5, 4, 3, 2, 1]}
    assert trial_view.document(listed[0])["metrics"] == {"loss": None}
    with pytest.raises(InvalidInput, match=r"They have: .*size.*loss"):
        trial_view.sort(listed, "accuracy")


def test_a_spreadsheet_takes_no_value_for_a_formula():
    assert trial_view.as_csv(trials(("SUCCEEDED", -1.5))).splitlines() == [
        "trial,state,time,attempts,size,parameters.state,loss,message",
        "1,SUCCEEDED,,0,11,'=cmd(),-1.5,",
    ]
