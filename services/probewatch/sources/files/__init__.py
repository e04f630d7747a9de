"""Recordings, and the objects, Events and logs that people save."""
