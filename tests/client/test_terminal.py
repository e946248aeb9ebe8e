import dataclasses
import json
import subprocess
import sys

import pytest

from perdure.client.cli.flags import SessionFlags
from perdure.client.cli.questions import match_choice
from perdure.client.cli.terminal import printable
from perdure.client.export import json_line
from perdure.client.forms import Choice, Field
from perdure.core.errors import PerdureError
from perdure.core.options import Options


def test_no_control_character_gets_through_but_line_ends_and_tabs():
    shown = printable("".join(map(chr, range(0xA0))) + "\u202e")
    assert {character for character in shown if not character.isprintable()} == {"\n", "\t"}


def test_colours_are_dropped_and_other_sequences_are_spelled_out():
    assert (
        printable("\x1b[31mred\x1b[0m\r\n\x1b]0;title\x07 日本語 👩‍💻")
        == "red\n\\x1b]0;title\\x07 日本語 👩‍💻"
    )


def test_a_command_up_for_approval_is_shown_with_nothing_left_out():
    assert printable("echo \x1b[;mv a b\r\n", exact=True) == "echo \\x1b[;mv a b\\r\n"
    assert printable("ls é\u200b\xa0#;mv 日本", exact=True) == "ls é\\u200b\\xa0#;mv 日本"


def test_a_json_line_keeps_its_value_and_carries_no_raw_control():
    value = "é\x1b\x9b\u2028\u202e"
    line = json_line(json.dumps(value, ensure_ascii=False).encode())
    assert json.loads(line) == value
    assert line.removesuffix("\n").isprintable()


def test_help_imports_none_of_the_slow_libraries():
    script = (
        "import atexit, sys; from perdure.__main__ import main; sys.argv = ['perdure', '--help']\n"
        "slow = {'pydantic', 'temporalio', 'rich', 'asyncio', 'httpx'}\n"
        "atexit.register(lambda: print('loaded:', sorted(slow & set(sys.modules)))); main()"
    )
    done = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True, check=True)
    assert "followup" in done.stdout
    assert done.stdout.endswith("loaded: []\n")


def test_every_option_that_a_person_chooses_has_a_flag():
    flags = {field.name for field in dataclasses.fields(SessionFlags)}
    plural = {"add_dirs": "add_dir", "allow_hosts": "allow_host", "patches": "patch"}
    assert {plural.get(name, name) for name in Options.model_fields} - flags == {"environment", "history"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_schema_reads_the_same_however_it_was_saved(tmp_path, encoding):
    path = tmp_path / "schema.json"
    path.write_bytes('{\r\n"title": "café"\r\n}'.encode(encoding))
    assert SessionFlags(output_schema=path).options(new=False).output_schema == {"title": "café"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{,}", "is not JSON.*line 1"),
        ("[]", "object"),
        ('{"type": "strin"}', r"\$.type"),
        ('{"$schema": []}', "must be a string"),
        ('{"$ref": "other.json"}', "nothing is fetched"),
        pytest.param(json.dumps({"title": "x" * 128 * 1024}), "128 KiB", id="large"),
    ],
)
def test_a_bad_schema_is_refused_with_the_cause(tmp_path, text, cause):
    (path := tmp_path / "schema.json").write_text(text)
    with pytest.raises(PerdureError, match=cause):
        SessionFlags(output_schema=path).options(new=False)


def test_a_choice_can_be_typed_loosely_but_never_ambiguously():
    choices = ("once", "session", "reject")
    typed = ("Y", "no", " Session ", "r", "", "maybe")
    assert [match_choice(one, choices) for one in typed] == [
        "once",
        "reject",
        "session",
        "reject",
        None,
        None,
    ]
    assert match_choice("re", ("retry", "reject")) is None


def test_options_are_picked_by_number_or_label_and_anything_else_is_free_text():
    field = Field(id="a", question="?", options=(Choice(label="Red, dark"), Choice(label="Blue")))
    assert [field.read(one) for one in ("2", "blue", "green")] == ["Blue", "Blue", "green"]
    several = field.replace(multi_select=True)
    assert several.read("2, 1") == ["Blue", "Red, dark"]
    assert several.read("red, dark") == ["Red, dark"]


def test_an_option_whose_label_is_a_number_is_not_confused_with_its_position():
    field = Field(id="a", question="?", options=(Choice(label="2"), Choice(label="4")))
    assert [field.read(one) for one in ("2", "4")] == ["2", "4"]
