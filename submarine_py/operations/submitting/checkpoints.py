"""Getting the checkpoint path ready at submit."""

import contextlib
import logging
import posixpath

from ...agent.files import content_of, temporary_beside
from ...agent.files.transfer import is_outage
from ...agent.outputs.scan import cause_of
from ...errors import InvalidInput
from ...job import mask_text
from ...store import Record, Store
from .draft import Draft

log = logging.getLogger(__name__)


def check_chosen_path(draft: Draft, *, dry_run: bool) -> None:
    """Refuses one that cannot be written, unless it is on a file system that only the job's own code can use."""
    job, outputs = draft.job, draft.outputs
    if not job.checkpoint_path:
        return
    cannot = f"Cannot use the checkpoint path {mask_text(job.checkpoint_path)}"
    if not outputs:
        message = f"{cannot}: outputs cannot be stored on that kind of file system."
        if job.resume or job.save or not job.saves_outputs or not draft.names_checkpoint_path:
            raise InvalidInput(f"{message} Choose a folder of your own on HDFS.")
        log.warning("%s Only what the command writes there by itself is kept.", message)
    elif not dry_run and job.saves_outputs:
        probe = temporary_beside(posixpath.join(outputs.path, "probe"))
        try:
            outputs.files.make_folder(outputs.path, 0o755)
            outputs.files.write(probe, content_of(b""))
            outputs.files.delete(probe)
        except OSError as error:
            if is_outage(error):
                raise
            raise InvalidInput(f"{cannot}: {cause_of(error)}. Choose a folder that you may write to.") from None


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
