"""Pseudo-terminals. `host.py` keeps one apart from the worker, and `hosted.py` is the worker's side of it."""
