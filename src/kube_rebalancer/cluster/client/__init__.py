"""Requests to the API server: timeouts, retries, pages, TLS and proxies."""
