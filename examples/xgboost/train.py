"""Each worker has rows of only its own label, so only a model that all have trained knows every label."""

import json
import os

import numpy
import xgboost
from xgboost import collective

with collective.CommunicatorContext(**json.loads(os.environ["SUBMARINE_XGBOOST_ARGS"])):
    rank, size = collective.get_rank(), collective.get_world_size()
    rows = xgboost.DMatrix(rank + numpy.random.rand(200, 1) / 2, label=numpy.full(200, rank))
    model = xgboost.train({"eta": 0.5}, rows, 20)
    if rank == 0:
        model.save_model(f"{os.environ['SUBMARINE_OUTPUT_DIR']}/model.json")
predicted = model.inplace_predict(numpy.arange(size).reshape(-1, 1) + 0.25)
print(f"rank {rank} of {size} predicts {[round(value) for value in predicted]}")
