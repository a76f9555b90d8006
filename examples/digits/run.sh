#!/usr/bin/env bash
# Needs PyTorch, pyarrow and scikit-learn, here and on the nodes. Arguments, such as --python-env, go to both jobs.
set -euo pipefail
here=$(dirname "$0")

[[ -d digits ]] || python3 "$here/prepare.py" digits
submarine data put digits datasets/digits
submarine submit pytorch --name digits --workers 4 --memory 1Gi --wait "$@" \
    --data-shard datasets/digits/split=train:train --localization "$here/train.py" "python3 train.py"
submarine submit pytorch --name digits-score --memory 1Gi --wait "$@" \
    --data job:digits/model.pt --data datasets/digits/split=test:test --localization "$here/evaluate.py" \
    "python3 evaluate.py"
submarine logs digits-score --stream stdout
