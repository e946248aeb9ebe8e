"""A forge whose token shows in no error and no text."""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager

from ....plugin import PerdureError, explain
from ..forge import Repo
from .forges import Forge, connect


def without_token(forge: Forge, text: str) -> str:
    for spelling in (forge.token, forge.git_header.rpartition(" ")[2]):
        text = text.replace(spelling, "[masked:token]")
    return text


@asynccontextmanager
async def reach(repo: Repo) -> AsyncGenerator[Forge]:
    async with connect(repo) as forge:
        try:
            yield forge
        except Exception as error:
            if (told := without_token(forge, explain(error))) == explain(error):
                raise
            masked = error if isinstance(error, PerdureError) else PerdureError(told)
            masked.args = (told,)
            raise masked from None
