"""The command line. A group of commands is imported only when one of them runs, so that all start quickly."""
