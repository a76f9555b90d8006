"""Printing: streams, tables, progress bars, and the views of jobs and schedules."""

from .printing import as_text, plain, print_document, say
from .progress import progress_bars
from .tables import Columns, block, counted, duration, memory, moment, table, table_of
