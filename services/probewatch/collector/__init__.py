"""The cluster's one watcher of Events and Nodes."""
