"""Optional encryption of the store and of Temporal payloads, with a key from the environment."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from .errors import SetupError

if TYPE_CHECKING:
    from temporalio.converter import DataConverter, PayloadCodec

KEY_VARIABLE = "PERDURE_ENCRYPTION_KEY"
MIN_KEY_CHARS = 32
ENCODING = b"binary/perdure-aes-gcm"
_SALT_BYTES = 12
_NONCE_BYTES = 12


class WrongKey(SetupError):
    code = "WRONG_KEY"


class Cipher:
    """AES-256-GCM. Sealed data is a salt, a nonce, and the ciphertext with its tag.

    One GCM key is good for about four billion random nonces, which a fleet can use up, so
    each message has a key of its own, derived from the secret and the salt.
    """

    def __init__(self, secret: str) -> None:
        if len(secret) < MIN_KEY_CHARS:
            raise SetupError(
                f"{KEY_VARIABLE} must be at least {MIN_KEY_CHARS} random characters: "
                "make one with `openssl rand -base64 32`"
            )
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM
        from cryptography.hazmat.primitives.hashes import SHA256
        from cryptography.hazmat.primitives.kdf.hkdf import HKDF

        material = os.fsencode(secret)
        self._keyed = lambda salt: AESGCM(HKDF(SHA256(), 32, salt, b"perdure").derive(material))

    def seal(self, data: bytes, label: str) -> bytes:
        """`label` says what the data is. It opens only under that label, so it cannot be swapped."""
        salt, nonce = os.urandom(_SALT_BYTES), os.urandom(_NONCE_BYTES)
        return salt + nonce + self._keyed(salt).encrypt(nonce, data, label.encode())

    def open(self, data: bytes, label: str) -> bytes:
        from cryptography.exceptions import InvalidTag

        body = _SALT_BYTES + _NONCE_BYTES
        try:
            return self._keyed(data[:_SALT_BYTES]).decrypt(
                data[_SALT_BYTES:body], data[body:], label.encode()
            )
        except (InvalidTag, ValueError):
            raise WrongKey(
                f"cannot decrypt {label}: {KEY_VARIABLE} is not the key that encrypted it, or it was altered"
            ) from None


def cipher_from_environment() -> Cipher | None:
    secret = os.environ.get(KEY_VARIABLE, "").strip()
    return Cipher(secret) if secret else None


def data_converter() -> "DataConverter":
    """Temporal's default one. If a key is set, it encrypts payloads and the text of failures."""
    from temporalio.converter import DataConverter, DefaultFailureConverterWithEncodedAttributes

    if (codec := payload_codec()) is None:
        return DataConverter.default
    return DataConverter(
        payload_codec=codec, failure_converter_class=DefaultFailureConverterWithEncodedAttributes
    )


def payload_codec() -> "PayloadCodec | None":
    """A codec for Temporal's data converter, if a key is set.

    It lets plain payloads in, so the `temporal` CLI can still start and signal an agent.
    """
    if (cipher := cipher_from_environment()) is None:
        return None
    from temporalio.api.common.v1 import Payload
    from temporalio.converter import PayloadCodec

    class EncryptingCodec(PayloadCodec):
        async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
            return [
                Payload(
                    metadata={"encoding": ENCODING}, data=cipher.seal(each.SerializeToString(), "a payload")
                )
                for each in payloads
            ]

        async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
            return [
                Payload.FromString(cipher.open(each.data, "a payload"))
                if each.metadata.get("encoding") == ENCODING
                else each
                for each in payloads
            ]

    return EncryptingCodec()
