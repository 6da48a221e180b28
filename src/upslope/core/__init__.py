"""What every part shares: errors, intervals, tables and the saved-state format."""
