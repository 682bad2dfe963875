"""The in-cluster process: triggers, status, health, metrics and the webhook."""
