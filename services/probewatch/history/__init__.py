"""The history: one SQLite file, and what is written to it and read from it."""
