"""Telling a credential by its name or its shape. Whatever withholds or masks one asks here."""

import re

_SECRET_NAME = re.compile(
    r"key(?!board|word|map|ring)|secret|token(?!izer)|(?<!by)(?<!com)pass(?!enger|ive|_env$)|credential|cookie|"
    r"auth(?!ors?(?![a-z]))|headers?$|(?<![a-z])(pat|pw|salt|dsn|jwt)(?![a-z])|.pwd",
    re.IGNORECASE,
)
URL_LOGIN = re.compile(r"(?<=://)(?P<user>[^\s/:@]*)(?::(?P<password>[^\s/]*))?@")
_WEB_LOGIN = re.compile(r"(?i)(https?://)[^\s/]*@")
_BARE_LOGIN = re.compile(r"^[^\s/:@]+:[^\s/]+@")
"""As in a proxy's address without a scheme."""
SETTING = re.compile(r"(?P<name>[\w.-]+)=(?P<value>[^\s&;\"']+)")
_SWITCH = re.compile(r"(?i)yes|no|true|false|on|off|accept-new|\d")
"""As in `StrictHostKeyChecking=no` and `-DWITH_AUTH=1`."""


def is_secret_name(name: str) -> bool:
    """Of a variable, a header or a setting. It errs on the side of secrecy."""
    return _SECRET_NAME.search(name) is not None


def without_logins(text: str) -> str:
    """URLs lose their passwords, and web addresses their user too, which is often a token."""
    text = _WEB_LOGIN.sub(r"\1", _BARE_LOGIN.sub("", text))
    return URL_LOGIN.sub(lambda login: f"{login['user']}@", text)


def without_credentials(text: str) -> str:
    """Also without the values of options such as `-Dhttp.proxyPassword=...` and `?token=...`."""
    return SETTING.sub(
        lambda one: one[0] if _SWITCH.fullmatch(one[2]) or not is_secret_name(one[1]) else f"{one[1]}=",
        without_logins(text),
    )
