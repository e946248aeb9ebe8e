"""What happens to content on its way into and out of the database."""

from dataclasses import dataclass

from ..core.encryption import Cipher


@dataclass(frozen=True)
class Seal:
    """Encrypts, if the store has a cipher. `kind` and `name` bind content to its row."""

    cipher: Cipher | None

    def close(self, data: bytes, kind: str, name: str) -> bytes:
        return self.cipher.seal(data, f"{kind} {name}") if self.cipher else data

    def open(self, data: bytes, kind: str, name: str) -> bytes:
        return self.cipher.open(data, f"{kind} {name}") if self.cipher else data
