"""`doctor`: each module checks one thing, and says what it found and how to fix it."""
