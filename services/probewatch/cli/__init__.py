"""The console script. A command imports its service only when it runs."""
