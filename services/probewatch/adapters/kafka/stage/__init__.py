"""Runs a stage of the pipeline, which is a pure fold over one topic. The compactor and the correlator are stages.

`definition` says what a stage must provide. `stream` gets its records through faust, `partition` applies each exactly
once, and `worker` ties those together.
"""
