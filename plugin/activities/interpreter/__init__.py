"""Runs the programs that models write, in pydantic-monty, from one wait to the next."""
