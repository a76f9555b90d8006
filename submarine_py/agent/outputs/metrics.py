"""The numbers that a trial wrote to its `metrics.json`."""

import json
import os
from typing import Dict, Iterator, Optional, Tuple

from ..files import Json
from ..protocol.trials import METRICS_FILE

# The master and every reader hold these for thousands of trials.
_MOST_BYTES = 1024 * 1024
_MOST_NUMBERS = 100
_LONGEST_NAME = 100


def read(folder: str) -> Tuple[Optional[Dict[str, float]], str]:
    """Returns the numbers, and what is wrong with the file, if anything."""
    path = os.path.join(folder, METRICS_FILE)
    if not os.path.exists(path):
        return None, ""
    try:
        if not os.path.isfile(path) or os.path.getsize(path) > _MOST_BYTES:
            return None, "it is not a file of at most 1 MiB"
        with open(path, "rb") as file:
            document = json.loads(file.read(), parse_int=_whole_number)
        if not isinstance(document, dict):
            return None, 'it is not an object, such as {"loss": 0.1}'
        numbers = list(_numbers(document, ""))
    except (OSError, ValueError, RecursionError) as error:
        return None, f"it cannot be read as JSON: {getattr(error, 'strerror', None) or error}"
    if document and not numbers:
        return None, "none of its values is a number"
    return dict(numbers[:_MOST_NUMBERS]), f"it has over {_MOST_NUMBERS} numbers" * (len(numbers) > _MOST_NUMBERS)


def _numbers(document: Json, prefix: str) -> Iterator[Tuple[str, float]]:
    for name, value in document.items():
        if isinstance(value, dict):
            yield from _numbers(value, f"{prefix}{name}.")
        elif isinstance(value, (int, float)) and not isinstance(value, bool):
            yield (prefix + name)[:_LONGEST_NAME], value


def _whole_number(text: str) -> float:
    """A longer one may not fit the float that a reader makes of it."""
    return int(text) if len(text) < 20 else float(text)
