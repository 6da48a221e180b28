"""`upslope.report`: many runs, compared fairly, on one page."""
