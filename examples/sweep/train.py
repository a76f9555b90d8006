"""One trial: a support-vector machine on scikit-learn's digits. Usage: train.py C GAMMA"""

import json
import os
import pickle
import sys
from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

images, labels = load_digits(return_X_y=True)
model = SVC(C=float(sys.argv[1]), gamma=float(sys.argv[2]))
accuracy = cross_val_score(model, images, labels, cv=3).mean()
print(f"accuracy {accuracy:.4f}")

outputs = Path(os.environ["SUBMARINE_OUTPUT_DIR"])
(outputs / "model.pickle").write_bytes(pickle.dumps(model.fit(images, labels)))
(outputs / "metrics.json").write_text(json.dumps({"accuracy": accuracy}))
