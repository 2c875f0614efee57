"""Pictures and pages, drawn from the records alone."""
