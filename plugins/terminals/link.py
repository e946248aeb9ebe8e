"""What passes between a person's client and the workspace while they hold a terminal.

It goes over the store's live channel, which both can reach, and so never through Temporal or the log. It is
encrypted with a key that the two ends agree on, and that is only ever in memory. Each message says all that
the earlier ones did, so only the latest is kept, and a lost one does no harm.
"""

import base64
import hmac
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from ...plugin import Record

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

R = TypeVar("R", bound=Record)
Way = Literal["keys", "views"]

FRAME: dict[str, Any] = {"stream": "terminal", "turn": 0, "step": 0}
"""A message is the text of a `start` frame. That of the `end` frame says why the hold is over."""
PULSE_SECONDS = 2.0
"""Each end speaks at least this often."""
SILENCE_SECONDS = 60.0
"""After this long without a word, the other end counts as gone."""


class Keys(Record):
    """All that the person has pressed from `offset` on."""

    offset: int
    text: str
    done: bool = False


class View(Record):
    """A terminal as the person who holds it sees it."""

    rows: tuple[tuple[tuple[str, str], ...], ...]
    """Each is spans of text, with words for their style: `bold`, `reverse`, `fg:red`, `bg:00ff87`."""
    cursor: tuple[int, int]
    """Its row and column, from 0."""
    pressed: int
    """How many of the person's characters have arrived."""


def channel(holder: str, way: Way) -> str:
    return f"terminal/{holder}/{way}"


class Link:
    """One end. The client's public key is the holder, and the workspace's comes with each of its messages."""

    def __init__(self, secret: bytes, peer: str | None = None) -> None:
        from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

        self._private, self.peer = X25519PrivateKey.from_private_bytes(secret), peer
        self.public = self._private.public_key().public_bytes_raw().hex()

    def seal(self, message: Record) -> str:
        return f"{self.public} {self._cipher(type(message)).encrypt(message.to_json()).decode()}"

    def open(self, text: str, kind: type[R]) -> R:
        sender, sealed = text.split()
        self.peer = self.peer or sender
        return kind.model_validate_json(self._cipher(kind).decrypt(sealed))

    def _cipher(self, kind: type[Record]) -> "Fernet":
        from cryptography.fernet import Fernet
        from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PublicKey

        shared = self._private.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(self.peer or "")))
        return Fernet(base64.urlsafe_b64encode(hmac.digest(shared, kind.__name__.encode(), "sha256")))
