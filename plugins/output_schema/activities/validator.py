"""A program that checks JSON against a schema, so that a pattern which never finishes can be killed.

It reads `[schema, instance]` and prints a list of problems. Its argument is its deadline in seconds.
"""

import json
import signal
import sys
from itertools import islice

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry

MAX_PROBLEMS = 10


def main() -> None:
    signal.alarm(int(sys.argv[1]))
    schema, instance = json.load(sys.stdin.buffer)
    # With a registry of its own, the validator fetches no reference.
    validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    problems = []
    for error in islice(validator.iter_errors(instance), MAX_PROBLEMS):
        cause = best_match([error])
        # A message starts by quoting the value, which may be huge, and ends with what is wrong.
        text = (
            cause.message if len(cause.message) < 400 else f"{cause.message[:100]} … {cause.message[-300:]}"
        )
        problems.append(f"{cause.json_path[:200]}: {text}")
    json.dump(problems, sys.stdout)


if __name__ == "__main__":
    main()
