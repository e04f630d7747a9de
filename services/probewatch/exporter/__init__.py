"""Sends changes to an OpenTelemetry receiver, as OTLP logs."""
