"""`probewatch serve`: keeps a history, and answers from it with a page and an HTTP API."""
