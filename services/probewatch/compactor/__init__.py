"""Folds transitions into changes and summaries."""
