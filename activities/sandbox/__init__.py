"""The operating system's sandboxes, the rules that they enforce, and the network proxy."""
