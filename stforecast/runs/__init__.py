"""The run folder: making one, its schema and migrations, and what a finished run can do."""
