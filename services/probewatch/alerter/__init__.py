"""Turns changes into alerts."""
