"""The built-in plugins, one folder each, with `records`, `workflow`, `activities` and `prompts`."""
