"""Which repository and issue an address means."""

import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from ...plugin import SetupError, one_line
from .forge import Repo

_NAME = re.compile(r"(?!\.+$)[\w.-]{1,100}", re.ASCII)
_HOST = re.compile(r"[a-z0-9_]([a-z0-9_.-]*[a-z0-9])?|[0-9a-f:]+")
_FOLDERS = re.compile(r"(/(?!\.+(/|$))[\w.~-]+)*", re.ASCII)
_ISSUE = re.compile(r"(?P<repository>.*)/(?P<kind>issues|pulls?)/(?P<number>[1-9][0-9]{0,9})(/[\w/]*)?")
_SCP = re.compile(r"(?:[^@/:]+@)?(?P<host>[^@/:]{2,}):(?!//)(?P<path>.+)")
_ALIASES = {"www.github.com": "github.com", "ssh.github.com": "github.com"}


def site_of(address: str) -> str:
    """A forge's address in one spelling. Without a scheme, it is taken to be HTTPS."""
    typed = address.strip()
    try:
        parts = urlsplit(typed if "://" in typed else f"https://{typed}")
        host, port, folders = parts.hostname or "", parts.port, parts.path.rstrip("/")
        usual = {"http": 80, "https": 443}[parts.scheme]
    except (ValueError, KeyError):
        raise _not_a("forge", typed, "https://github.com") from None
    if not (_HOST.fullmatch(host) and _FOLDERS.fullmatch(folders)):
        raise _not_a("forge", typed, "https://github.com")
    if (host := _ALIASES.get(host, host)) == "github.com":
        if folders:
            raise _not_a("forge", typed, "https://github.com")
        return "https://github.com"
    host = f"[{host}]" if ":" in host else host
    return f"{parts.scheme}://{host}{'' if port in (None, usual) else f':{port}'}{folders}"


def parse_issue(text: str) -> tuple[Repo, int] | None:
    """The repository and number in an issue's URL. None for text that is not one URL, such as a task."""
    if not re.fullmatch(r"(?i)https?://\S+", text := text.strip()):
        return None
    found = _ISSUE.fullmatch(re.split(r"[?#]", text)[0])
    if found is None or found["kind"] != "issues":
        raise _not_a("issue", text, "https://github.com/acme/app/issues/42")
    return parse_remote(found["repository"]), int(found["number"])


def parse_remote(remote: str, sites: Iterable[str] = ()) -> Repo:
    """The repository at a git remote or a web address.

    An SSH remote does not say where the forge's pages are. They are at the one of `sites` on the same host,
    or else at that host over HTTPS.
    """
    typed = remote.strip()
    url = f"ssh://{scp['host']}/{scp['path']}" if (scp := _SCP.fullmatch(typed)) else typed
    wrong = _not_a("repository on a forge", typed, "https://github.com/acme/app")
    try:
        parts = urlsplit(url)
    except ValueError:
        raise wrong from None
    *folders, owner, name = ["", "", *parts.path.strip("/").removesuffix(".git").split("/")]
    if not (parts.hostname and _NAME.fullmatch(owner) and _NAME.fullmatch(name)):
        raise wrong
    if parts.scheme in ("http", "https"):
        site = "/".join([f"{parts.scheme}://{parts.netloc}", *filter(None, folders)])
    elif parts.scheme in ("ssh", "git", "git+ssh"):
        host = _ALIASES.get(parts.hostname, parts.hostname)
        same = (site for site in sites if urlsplit(site).hostname == host)
        site = next(same, f"[{host}]" if ":" in host else host)
    else:
        raise wrong
    return Repo(site=site_of(site), owner=owner, name=name)


def _not_a(what: str, typed: str, example: str) -> SetupError:
    shown = one_line(re.sub(r"(?<=://)[^/]*@", "", typed), 200)
    return SetupError(
        f"{shown!r} is not the address of {'an' if what[0] == 'i' else 'a'} {what}, such as {example}"
    )
