"""A setting that is an ordinary word must not garble the code that uses the same word."""

import pytest

from perdure.core.masks import Mask
from perdure.core.secret_values import secrets_in


def mask_of(line):
    return Mask(secrets_in(*line.split("="), of_a_secret_file=True))


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("COOKIE_SAMESITE=strict", "'use strict'; // restricted"),
        ("AUTH_STRATEGY=session", "request.session.save()"),
        ("AUTH_HEADER=Authorization", "headers['Authorization']"),
        ("SORT_KEY=created_at", "order by created_at"),
        ("APP_NAME=MyCoolApp", "class MyCoolApp:"),
        ("DB_PASSWORD=password", "connect(user=user, password=password)"),
    ],
)
def test_a_word_is_masked_only_beside_its_name(line, code):
    assert mask_of(line).text(code) == code
    assert "[masked:" in mask_of(line).text(line)


@pytest.mark.parametrize(
    "line", ["DB_PASS=sunshine", "PASSWORD_PROD=sunshine", "API_KEY=sunshine", "URL=redis://:sunshine@cache"]
)
def test_a_word_that_is_a_password_is_masked_everywhere(line):
    assert "sunshine" not in mask_of(line).text("it is sunshine")
