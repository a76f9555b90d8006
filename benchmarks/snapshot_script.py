"""Saves a checkpoint and goes on stepping until that is in HDFS. Notes how long that took, and the longest step."""

import json
import os
import sys
import time
import urllib.request

note, status_url, size = sys.argv[1], sys.argv[2], int(sys.argv[3])


def is_stored(url: str) -> bool:
    try:
        return bool(urllib.request.urlopen(url))
    except OSError:
        return False


def uploads_have_begun() -> bool:
    listing = json.load(urllib.request.urlopen(status_url.replace("/model?op=GETFILESTATUS", "?op=LISTSTATUS")))
    return bool(listing["FileStatuses"]["FileStatus"])


def step() -> float:
    began = time.monotonic()
    sum(range(2_000_000))
    return time.monotonic() - began


alone = max(step() for _ in range(100))
with open("saving", "wb") as file:
    file.writelines([os.urandom(2**20)] * (size >> 20))
    os.fsync(file.fileno())
os.replace("saving", f"{os.environ['SUBMARINE_OUTPUT_DIR']}/model")
while not uploads_have_begun():
    time.sleep(0.02)
began, beside = time.monotonic(), [0.0]
while not is_stored(status_url):
    if sys.argv[4] == "step":
        beside.append(step())
    else:
        time.sleep(0.1)
with open(note, "w") as file:
    json.dump({"seconds": time.monotonic() - began, "alone": alone, "beside": max(beside)}, file)
