from submarine_py.common.checkpoints.mirror import AllJobs
from submarine_py.common.files.filesystem import LocalFileSystem
from submarine_py.common.protocol.formats import RunState


class Counting(LocalFileSystem):
    requests = 0

    def list(self, folder):
        self.requests += 1
        return super().list(folder)

    def read(self, path, offset=0):
        self.requests += 1
        return super().read(path, offset)


def test_finished_jobs_cost_one_listing_in_all_and_idle_ones_little(tmp_path):
    files = Counting()

    def add_job(name, ended):
        (tmp_path / "out" / name).mkdir(parents=True)
        (tmp_path / "out" / name / "x.tfevents").write_text(name)
        record = {"number": 1, "run_id": "r", "outputs": {"store": {}, "path": f"{tmp_path}/out/{name}"}}
        files.save(f"{tmp_path}/jobs/{name}/record-1.json", record, replace=True)
        files.save(f"{tmp_path}/jobs/{name}/runs/r/state.json", RunState({}, [], ended=ended), replace=True)

    def requests_in(passes):
        before = files.requests
        for _ in range(passes):
            board.update()
        return files.requests - before

    for number in range(50):
        add_job(f"old-{number}", ended=1)
    board = AllJobs(files, f"{tmp_path}/jobs", f"{tmp_path}/board", lambda _: files)
    board.update()
    assert len(list(tmp_path.glob("board/*/x.tfevents"))) == 50
    assert requests_in(10) == 10
    add_job("idle", ended=None)
    assert requests_in(200) < 200 + 70
    assert (tmp_path / "board/idle/x.tfevents").read_text() == "idle"
