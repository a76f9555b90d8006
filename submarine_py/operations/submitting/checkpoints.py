"""Getting the checkpoint path ready at submit."""

import contextlib
import logging
import posixpath

from ...agent.files import content_of, temporary_beside
from ...errors import InvalidInput
from ...job import mask_text
from ...store import Record, Store
from .draft import Draft

log = logging.getLogger(__name__)


def check_chosen_path(draft: Draft, *, dry_run: bool) -> None:
    """One that we cannot use is only named, since the job may have its own way to write there."""
    job, outputs = draft.job, draft.outputs
    if not job.checkpoint_path:
        return
    fault = None if outputs else "this client cannot write to that kind of file system"
    if outputs and not dry_run and job.saves_outputs:
        probe = temporary_beside(posixpath.join(outputs.path, "probe"))
        try:
            outputs.files.make_folder(outputs.path, 0o755)
            outputs.files.write(probe, content_of(b""))
            outputs.files.delete(probe)
        except OSError as error:
            fault = (error.strerror or str(error)).splitlines()[0].rstrip(".")
    if not fault:
        return
    message = f"Cannot use the checkpoint path {mask_text(job.checkpoint_path)}: {fault}."
    if job.resume or not job.saves_outputs:
        raise InvalidInput(f"{message} Choose a folder of your own on HDFS.")
    log.warning("%s The job may write there by itself, but will fail if it uses $SUBMARINE_OUTPUT_DIR.", message)
    draft.outputs = None


def move_default_path_aside(store: Store, draft: Draft, previous: Record | None, undo: contextlib.ExitStack) -> None:
    """A run that does not resume must not take an earlier run's checkpoints for its own, nor write over them."""
    files, folder = store.files, store.default_checkpoint_path(draft.job.name)
    if files.list(folder):
        aside = f"{folder}-{previous.run_id if previous else f'before-{draft.run_id}'}"
        files.rename(folder, aside, replace=False)

        @undo.callback
        def move_back() -> None:
            with contextlib.suppress(OSError):
                files.delete_if_empty(folder)
                files.rename(aside, folder, replace=False)

        log.info("Moved the last run's outputs to %s", store.uri(aside))
