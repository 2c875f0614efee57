"""What a change to a crew would do to its sizes, and the code that makes the change."""
