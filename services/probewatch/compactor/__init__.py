"""Folds transitions into changes, summaries and states."""
