"""The settings page: each module lists and changes one kind of setting."""
