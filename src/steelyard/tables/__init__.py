"""Reading and writing tables as people save them."""

from steelyard.tables.costsfile import read_costs
from steelyard.tables.database import TableOutput
from steelyard.tables.labels import Labels, check_spellings, count_labels
from steelyard.tables.options import ReadOptions
from steelyard.tables.table import Batch, Table, read_table
from steelyard.tables.writers import (
    Writer,
    check_model_output,
    check_report_output,
    check_table_output,
    open_writer,
    renamed_inputs,
)

__all__ = [
    "Batch",
    "Labels",
    "ReadOptions",
    "Table",
    "TableOutput",
    "Writer",
    "check_model_output",
    "check_report_output",
    "check_spellings",
    "check_table_output",
    "count_labels",
    "open_writer",
    "read_costs",
    "read_table",
    "renamed_inputs",
]
