"""The watcher process: wires reading, sending, alerts and the page together."""
