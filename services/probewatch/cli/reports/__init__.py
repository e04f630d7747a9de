"""Prints what the commands have found."""
