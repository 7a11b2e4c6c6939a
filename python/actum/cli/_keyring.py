"""Options that name a key or ask for a passphrase."""

import os
from typing import TYPE_CHECKING

import click

from actum.errors import InvalidInput

if TYPE_CHECKING:
    from actum.keys import Signer


class _Key(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    name = "key"

    def convert(
        self, value: str, param: click.Parameter | None, ctx: click.Context | None
    ) -> "Signer":
        from actum.keys import load_key

        return load_key(value)


KEY = _Key()

sign_with_option = click.option(
    "--sign-with", "signer", type=KEY, help="Your own key: a PEM file or a key's URI."
)
encrypt_option = click.option(
    "--encrypt", is_flag=True, help="Encrypt the new key with ACTUM_PASSPHRASE, or a typed one."
)


def new_passphrase(encrypt: bool) -> str | None:
    from actum._engine.keys.pem import prompt

    if not encrypt:
        return None
    if given := os.environ.get("ACTUM_PASSPHRASE"):
        return given
    if not (typed := prompt("New passphrase")):
        raise InvalidInput("--encrypt needs a passphrase: set ACTUM_PASSPHRASE, or type one")
    if prompt("The same again") != typed:
        raise InvalidInput("the two passphrases differ")
    return typed
