"""Reaching the web from the worker: fetching pages and searching."""
