"""Printing: streams, tables, progress bars, and the views of jobs and schedules."""

from .printing import as_text, open_stdout, plain, print_document, progress_bars, say, show_frames
from .tables import Columns, block, counted, duration, memory, moment, table, table_of
