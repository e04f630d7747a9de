"""State over time. Changes and states give each pod's *stays*, and those give each workload's *phases*.

Times here are whole Unix milliseconds, so that the totals of two spans add up to exactly those of both.
"""
