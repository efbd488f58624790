"""Training, the run folder, and what a finished run can do."""
