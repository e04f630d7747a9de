"""Sends alerts to Alertmanagers, webhooks and chat. Each has its own queue and senders, so none delays another."""
