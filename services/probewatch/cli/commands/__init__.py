"""The commands. Each imports its service only when it runs."""
