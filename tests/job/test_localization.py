import pytest

from submarine_py import InvalidInput, Job, Localization, Resources, Role


@pytest.mark.parametrize(
    ("text", "source", "path", "writable"),
    [
        ("train.py:.", "train.py", "train.py", True),
        ("train.py", "train.py", "train.py", True),
        ("code/:./", "code/", "code", True),
        ("a.txt:./b.txt:ro", "a.txt", "b.txt", False),
        ("a.txt:conf/", "a.txt", "conf/a.txt", True),
        ("/x/y:/opt/y:wr", "/x/y", "/opt/y", True),
        ("run-12:30.log:./log", "run-12:30.log", "log", True),
        ("hdfs://nn:8020/data:./a/b:RO", "hdfs://nn:8020/data", "a/b", False),
        ("hdfs://nn:8020/data", "hdfs://nn:8020/data", "data", True),
        ("hdfs:///data:/data", "hdfs:///data", "/data", True),
        ("s3://bucket/key", "s3://bucket/key", "key", True),
        ("file:/x/y", "file:/x/y", "y", True),
        ("file:/x/y:z", "file:/x/y", "z", True),
        ("https://u:p@host/a%20b.txt?x=1", "https://u:p@host/a%20b.txt?x=1", "a b.txt", True),
    ],
)
def test_reads(text, source, path, writable):
    item = Localization.parse(text)
    assert (item.source, item.path, item.writable) == (source, path, writable)


@pytest.mark.parametrize("text", ["", ":.", "a:..", "a:./x/../../y", "/:.", "a:tmp", "a:./__submarine_key"])
def test_refuses(text):
    with pytest.raises(InvalidInput):
        Localization.parse(text)


@pytest.mark.parametrize(("second", "words"), [("b/x:.", "Two items"), ("y:./x/y", "inside the target")])
def test_targets_may_not_overlap(second, words):
    role = Role(name="worker", command="true", resources=Resources(memory_mb=1))
    with pytest.raises(InvalidInput, match=words):
        Job(name="j", roles=[role], files=[Localization.parse("a/x:."), Localization.parse(second)])
