"""What the ops tools work on: a table of allowed commands, and runbooks."""
