"""This machine: the local stack, the plugins that are installed, the doctor, and telemetry."""
