"""The SQLite store. All SQL is in this package."""
