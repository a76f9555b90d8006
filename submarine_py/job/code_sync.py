"""Code that the client fetches once, at submit and as the user, so that every task gets the same."""

from dataclasses import dataclass, field

from ..errors import InvalidInput
from .fields import convert_fields
from .secrets import mask_text

MODES = ("git", "rsync", "hdfs", "folder")


@dataclass(frozen=True, kw_only=True)
class CodeSync:
    """A git repository lands in `target/REPOSITORY`, and what rsync or HDFS gives in `target`.

    A `folder` of this machine lands in the working directory itself, without what its `.gitignore` files leave out.
    `ref` is a branch, a tag or a full commit id. The login is used for the fetch alone, and never stored.
    """

    mode: str
    source: str = field(repr=False)
    target: str = "code"
    ref: str | None = None
    username: str | None = field(default=None, repr=False)
    password: str | None = field(default=None, repr=False)

    @property
    def is_folder(self) -> bool:
        return self.mode == "folder"

    def __post_init__(self) -> None:
        convert_fields(CodeSync, self)
        if self.mode not in MODES:
            raise InvalidInput(f"Unknown sync mode {mask_text(self.mode)!r}. Use one of: {', '.join(MODES)}.")
        if not self.source:
            raise InvalidInput("Code sync needs a source. Add --sync-source URL.")
