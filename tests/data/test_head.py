import gzip
import json
import os

import pyarrow as pa
import pytest
from pyarrow import orc, parquet

from submarine_py import Client, InvalidInput
from submarine_py.common.files import LocalFileSystem

ROWS = [{"name": "Zoë", "n": 1}, {"name": "a,b\nc", "n": 2}, {"name": "x", "n": 3}]
CSV = 'name,n\nZoë,1\n"a,b\nc",2\nx,3\n'
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
TEXTS = {
    "plain.csv": CSV.encode(),
    "excel.CSV": ("\ufeff" + CSV.replace("\n", "\r\n")).encode(),
    "blank.csv": ("\n" + CSV.replace("1\n", "1\n\n \n")).encode(),
    "semicolons": 'name; n\nZoë;1\n"a,b\nc";2'.encode(),
    "named.csv": 'sep=;\nname;n\nZoë;1\n"a,b\nc";2'.encode(),
    "tabs.tsv": 'name\tn\nZoë\t1\n"a,b\nc"\t2\n'.encode(),
    "part.csv.gz": gzip.compress(CSV.encode()),
    "rows.jsonl": LINES.encode(),
    "windows.json": ("\ufeff\n" + LINES.replace("\n", "\r\n\r\n")).encode(),
}


@pytest.mark.parametrize("name", [*TEXTS, "parquet", "orc"])
def test_each_format_gives_the_same_rows(tmp_path, name):
    (path := tmp_path / "set/day=1" / name).parent.mkdir(parents=True)
    (tmp_path / "set/_SUCCESS").write_text("marker")
    if name in TEXTS:
        path.write_bytes(TEXTS[name])
    else:
        {"parquet": parquet, "orc": orc}[name].write_table(pa.Table.from_pylist(ROWS), path)
    assert Client("local").data.head(tmp_path / "set", 2).to_pylist() == ROWS[:2]
    assert Client("local").data.head(path, 0).column_names == ["name", "n"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (CSV.encode("latin-1"), "UTF-8"),
        (CSV.encode("utf-16"), "UTF-8"),
        (b"a,b\n1,2,3\n", "Expected 2 columns"),
        (b"PAR1 and no more", "Cannot read"),
        (b'{"a": 1}\n{"a": \n', "Cannot read"),
        (b'[\n{"a": 1}]', "one JSON array"),
        (b"\0" * 100, "not text"),
    ],
)
def test_what_is_no_table_is_named(tmp_path, content, words):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InvalidInput, match=words):
        Client("local").data.head(tmp_path / "file")


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_only_the_start_is_read(tmp_path, monkeypatch, kind):
    values, path, lengths = [os.urandom(500).hex() for _ in range(20_000)], tmp_path / kind, []
    parquet.write_table(pa.table({"a": values}), path) if kind == "parquet" else path.write_text("\n".join(values))
    read = LocalFileSystem.read
    monkeypatch.setattr(LocalFileSystem, "read", lambda *call: lengths.append(call[3]) or read(*call))
    assert len(Client("local").data.head(path)) == 10
    assert 0 < sum(lengths) < path.stat().st_size / 5


def test_the_command(local):
    parquet.write_table(pa.table({"x": [float("nan")], "raw": [b"\x1b"], "text": ["\x1b[2J" * 50]}), local.folder / "t")
    shown = local.run("data", "head", "t").ok().out
    assert "x       double" in shown and "\x1b" not in shown and "..." in shown
    assert local.run("data", "head", "t", "-o", "json").json()["rows"][0][0] == "nan"
