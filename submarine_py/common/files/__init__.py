"""The local disk and HDFS behind one interface, and the JSON documents that are stored on them."""

from .documents import FormatError, Json, NewerFormat
from .filesystem import (
    CHUNK_BYTES,
    ORDINARY_FILE,
    ORDINARY_FOLDER,
    TEMPORARY_PREFIX,
    Content,
    Entry,
    FileSystem,
    LocalFileSystem,
    content_of,
    temporary_beside,
)
