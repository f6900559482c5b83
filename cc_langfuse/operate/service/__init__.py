"""Runs the watcher as a service of the user's: with systemd, or with launchd on macOS."""
