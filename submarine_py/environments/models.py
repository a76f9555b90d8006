"""Fetches a Hugging Face model on the client, as a layer in the form of the hub's cache."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub import errors

from ..common.files import Content, content_of
from ..errors import InvalidInput, SubmarineError
from ..job import mask_text
from ..staging.cache import Item, Progress
from .layers import PACKING, Layer

# A repository often holds its weights in several formats. Tasks get only the first of these that it has.
_FORMATS = [
    re.compile(pattern)
    for pattern in (
        r"\.safetensors(\.index\.json)?$",
        r"(pytorch|adapter)_model[^/]*\.bin(\.index\.json)?$",
        r"\.(h5|msgpack|ot|onnx|onnx_data|tflite|gguf|mlmodel)$|^(onnx|openvino|coreml|original)/|\.mlpackage/",
    )
]
_ANSWER_SECONDS = 30


def open_model(text: str, say: Callable[[str], None]) -> tuple[str, Item]:
    """Returns the model as ID@COMMIT, and its layer. The files are fetched only if the upload cache lacks that."""
    model, _, revision = text.partition("@")
    with _explained(model):
        try:
            info = hub.model_info(model, revision=revision or None, timeout=_ANSWER_SECONDS)
            commit, files = str(info.sha), [file.rfilename for file in info.siblings or ()]
        except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError):
            raise
        except Exception:
            # With no hub, a model that this machine has fetched before will do.
            config = hub.try_to_load_from_cache(model, "config.json", revision=revision or None)
            if not isinstance(config, str):
                raise
            folder = Path(config).parent
            commit, files = folder.name, [str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file()]
    files, names = _needed(files), sorted({"main", revision or "main"})
    item = Item(
        source=model,
        size=None,
        content=content_of(PACKING + repr((model, commit, names, files)).encode()),
        archive_suffix=".tar",
        build=partial(_build, model, commit, names, files, say),
    )
    return f"{model}@{commit}", item


def _needed(files: Sequence[str]) -> list[str]:
    """The files without weights in a second format. Each top folder counts alone, as the parts of a pipeline do."""

    def rank(file: str) -> int | None:
        return next((number for number in (2, 0, 1) if _FORMATS[number].search(file)), None)

    ranks = {file: number for file in files if (number := rank(file)) is not None}

    def is_second(file: str) -> bool:
        folder = file.rpartition("/")[0]
        rivals = (number for other, number in ranks.items() if ranks[file] == 2 or other.rpartition("/")[0] == folder)
        return min(rivals) < ranks[file]

    return sorted(file for file in files if file not in ranks or not is_second(file))


@contextlib.contextmanager
def _build(
    model: str, commit: str, names: Sequence[str], files: Sequence[str], say: Callable[[str], None], progress: Progress
) -> Iterator[Content]:
    say(f"Fetching the model {model}")
    top = f"models--{model.replace('/', '--')}"
    # The name `main` makes a load by the id alone find this revision.
    layer = Layer(Path(), rewritten={f"{top}/refs/{name}": commit.encode() for name in names})
    for file in files:
        progress(f"Fetching {file} of {model}", 0, None)
        with _explained(model):
            path = Path(hub.hf_hub_download(model, file, revision=commit))
        layer.root = path.parents[file.count("/") + 3]
        layer.found.append((f"{top}/snapshots/{commit}/{file}", path.stat()))
    yield layer.content()


@contextlib.contextmanager
def _explained(model: str) -> Iterator[None]:
    try:
        yield
    except errors.RevisionNotFoundError:
        raise InvalidInput(f"The model {model} has no such revision. Check what follows the @.") from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise InvalidInput(
            f"The hub has no model {model} that you may read. Check its id. For a private or gated one, log in on this "
            "machine with `hf auth login`."
        ) from None
    except Exception as error:  # The hub's client lets the errors of its HTTP library through.
        said = mask_text(str(error)).partition("\n")[0].rstrip(".")
        raise SubmarineError(f"Cannot fetch the model {model}: {said}. For a mirror, set HF_ENDPOINT.") from None
