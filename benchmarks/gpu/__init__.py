"""The clock, the targets and the report for a GPU."""
