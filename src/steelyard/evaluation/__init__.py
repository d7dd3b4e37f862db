"""What decisions cost on labelled rows: totals and intervals, comparisons, breakdowns, verdict."""
