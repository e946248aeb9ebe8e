"""GitHub's published description of its REST API, and checking an exchange against it."""

import json
import re
import subprocess
import tarfile
import tempfile
from functools import cache
from pathlib import Path

from filelock import FileLock
from jsonschema import Draft4Validator

from perdure.core import paths
from perdure.core.private_files import replace_file

PACKAGE = "@octokit/openapi@24.0.0"
INTEGRITY = "sha512-KIpEIm6oND1tyTT3m/xyJZVJuduifs9BKLevaIjm+MBheg4ossTzLrx2leNgJoXccoIx5SjGGH/Esu/yecjirg=="
HOSTED, SERVER = "api.github.com", "ghes-3.17"
ANYWHERE = {301, 304, 307, 401, 403, 404, 429, 500, 502, 503}
"""Statuses that GitHub's manual gives for all operations, and the description only for some."""


class Mismatch(Exception):
    pass


@cache
def description(edition):
    """Fetched once into the user's cache."""
    folder = paths.cache() / "github-description" / PACKAGE.rpartition("@")[2]
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / edition).exists():
            _fetch(folder)
    return Description(json.loads((folder / edition).read_bytes()))


def _fetch(folder):
    with tempfile.TemporaryDirectory() as scratch:
        (packed,) = json.loads(subprocess.check_output(["npm", "pack", "--json", PACKAGE], cwd=scratch))
        assert packed["integrity"] == INTEGRITY
        wanted = {f"package/generated/{edition}.json": edition for edition in (HOSTED, SERVER)}
        with tarfile.open(Path(scratch, packed["filename"])) as archive:
            for member in archive:
                if member.name in wanted:
                    replace_file(folder / wanted.pop(member.name), archive.extractfile(member).read())
                if not wanted:
                    break


class Description:
    def __init__(self, document):
        self._document, self._validators = document, {}
        kept = (path for path in document["paths"] if path == "/user" or path.startswith("/repos/"))
        # A literal part wins over a parameter.
        self._templates = sorted(kept, key=lambda path: (-len(re.sub(r"\{.*?\}", "", path)), path))

    def check_request(self, method, path, query, body):
        """Returns the operation, and the parameters in the path."""
        operation, named = self._find(method.lower(), path)
        declared = {each["name"]: each for each in map(self._resolved, operation.get("parameters", []))}
        for name, value in (named | query).items():
            if name not in declared:
                raise Mismatch(f"{operation['operationId']} has no parameter {name}")
            schema = self._resolved(declared[name]["schema"])
            self._check(schema, int(value) if schema.get("type") == "integer" else value)
        if (accepted := operation.get("requestBody")) is None and body is not None:
            raise Mismatch(f"{operation['operationId']} takes no body")
        if accepted and (body is not None or accepted.get("required")):
            self._check(accepted["content"]["application/json"]["schema"], body)
        return operation, named

    def reply(self, operation, status, body):
        """The body, with a placeholder in each required field that the stand-in does not model."""
        declared = operation["responses"].get(str(status))
        if declared is None and status not in ANYWHERE:
            raise Mismatch(f"{operation['operationId']} never answers {status}")
        content = self._resolved(declared or {}).get("content", {}).get("application/json")
        if body is None and (content is None or status == 304):
            return None
        if content is None and status < 300:
            raise Mismatch(f"{operation['operationId']} has no body with {status}")
        schema = content["schema"] if content else self._document["components"]["schemas"]["basic-error"]
        self._check(schema, body := self._filled(schema, body))
        return body

    def _find(self, method, path):
        for template in self._templates:
            if (operation := self._document["paths"][template].get(method)) and (
                found := re.fullmatch(_pattern(template), path)
            ):
                return operation, found.groupdict()
        raise Mismatch(f"there is no {method} {path}")

    def _resolved(self, node):
        while "$ref" in node:
            _, *steps = node["$ref"].split("/")
            node = self._document
            for step in steps:
                node = node[step]
        return node

    def _check(self, schema, value):
        if id(schema) not in self._validators:
            self._validators[id(schema)] = Draft4Validator(self._strict(schema))
        if error := next(self._validators[id(schema)].iter_errors(value), None):
            raise Mismatch(f"{error.json_path}: {error.message[:300]}")

    def _strict(self, schema):
        """As JSON Schema, which has no `nullable`. A field that the description does not name is an error."""
        schema = self._resolved(schema)
        made = {key: schema[key] for key in ("type", "enum", "required") if key in schema}
        if "properties" in schema:
            made["properties"] = {name: self._strict(each) for name, each in schema["properties"].items()}
            made["additionalProperties"] = False
        if "items" in schema:
            made["items"] = self._strict(schema["items"])
        if choices := schema.get("oneOf") or schema.get("anyOf"):
            made["anyOf"] = [self._strict(each) for each in choices]
        if "allOf" in schema:
            made = self._strict(self._joined(schema))
        return {"anyOf": [{"type": "null"}, made]} if schema.get("nullable") else made

    def _joined(self, schema):
        parts = [self._resolved(part) for part in schema["allOf"]]
        properties = {name: each for part in parts for name, each in part.get("properties", {}).items()}
        required = [name for part in parts for name in part.get("required", [])]
        return {"type": "object", "properties": properties, "required": required}

    def _filled(self, schema, value):
        schema = self._resolved(schema)
        if "allOf" in schema:
            return self._filled(self._joined(schema), value)
        if isinstance(value, list):
            return [self._filled(schema.get("items", {}), each) for each in value]
        if not isinstance(value, dict):
            return value
        for choice in schema.get("oneOf") or schema.get("anyOf") or ():
            try:
                self._check(choice, filled := self._filled(choice, value))
                return filled
            except Mismatch:
                continue
        fields = schema.get("properties", {})
        absent = {
            name: self._placeholder(fields[name]) for name in schema.get("required", ()) if name not in value
        }
        return absent | {name: self._filled(fields.get(name, {}), each) for name, each in value.items()}

    def _placeholder(self, schema):
        schema = self._resolved(schema)
        if schema.get("nullable"):
            return None
        if "enum" in schema:
            return schema["enum"][0]
        plain = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": []}
        return plain[schema["type"]] if schema.get("type") in plain else self._filled(schema, {})


@cache
def _pattern(template):
    return re.compile(
        re.sub(
            r"\{(\w+)\}",
            lambda part: f"(?P<{part[1]}>{'.+' if part[1] in ('ref', 'branch') else '[^/]+'})",
            template,
        )
    )
