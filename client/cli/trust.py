"""`trust`."""

from pathlib import Path
from typing import Annotated

import typer

from .invoke import Commands
from .terminal import is_interactive, note, printable, say

app = Commands()


@app.command()
async def trust(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="The project.", exists=True, file_okay=False)
    ] = Path(),
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Accept it without asking.")] = False,
    digest: Annotated[
        str | None, typer.Option(metavar="ID", help="Accept it only if it has this digest.")
    ] = None,
    revoke: Annotated[bool, typer.Option("--revoke", help="Take back all that was accepted.")] = False,
) -> None:
    """Review and accept what a project's `.claude` and `.mcp.json` run and allow."""
    from ...core.errors import SetupError
    from ...plugins.claude_code.activities.project import Project
    from ...plugins.claude_code.activities.trust import Review

    review = await Review.of(Project(folder))
    for problem in review.project.skipped:
        note(printable(problem), color="yellow")
    if revoke:
        review.forget()
        note("Nothing of this project is accepted any more. Sessions see that from their next turn.")
        return
    if (offer := review.offer) is None:
        note("Nothing waits for your acceptance.")
        return
    say(f"{printable(offer.text, exact=True)}\nDigest: {offer.id}")
    if digest not in (None, offer.id):
        raise SetupError(f"nothing was accepted: the digest is not {digest}")
    if not (yes or digest or is_interactive()):
        raise SetupError(f"nothing was accepted, as there is no terminal to ask. Add --digest {offer.id}")
    if yes or digest or typer.confirm("Accept all of this?", err=True):
        review.accept(offer.id)
        note("Accepted.")
