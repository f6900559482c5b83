"""The results of `insights` as plain text for a terminal or a pipe."""
