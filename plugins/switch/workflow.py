"""Commands that switch the model or its effort in the middle of a session."""

from temporalio import workflow

from ...plugin import Adjustable, PerdureError, Plugin, command
from ...plugin.events import SessionConfigured


class Switch(Plugin):
    @command("model")
    async def model(self, args: str) -> str:
        """/model [NAME [BASE_URL]]: show the model, or switch to another from the next step."""
        match args.split():
            case []:
                return f"The model is {(await self.agent.model_config()).model or 'not set'}."
            case [name]:
                changes = Adjustable(model=name)
            case [name, base_url]:
                changes = Adjustable(model=name, base_url=base_url)
            case _:
                raise PerdureError("use /model NAME, or /model NAME BASE_URL")
        # Refuse a model that the worker has no route to, while the session still has one that works.
        options = self.agent.state.options
        here = Adjustable(model=name, base_url=changes.base_url or options.base_url)
        if options.would_lose_endpoint(changes) and workflow.patched("keep-endpoint"):
            changes = here
        failure = await self.agent.check_model(options.adjusted(changes))
        # Where the endpoint's names have a maker, as `org/name` has, the first part need be no provider.
        has_makers = options.base_url and "/" in (options.model or "")
        if failure and has_makers and changes != here and workflow.patched("keep-endpoint"):
            changes, failure = here, await self.agent.check_model(options.adjusted(here))
        if failure:
            raise PerdureError(failure.message, code=failure.code)
        self._configure(changes)
        return f"The model is {name} from the next step."

    @command("effort")
    async def effort(self, args: str) -> str:
        """/effort [LEVEL]: show how hard the model reasons, or set it, such as low or high."""
        match args.lower().split():
            case []:
                effort = (await self.agent.model_config()).reasoning_effort
                return f"The effort is {effort or 'the default of the model'}."
            case [level]:
                self._configure(Adjustable(effort=level))
                return f"The effort is {level} from the next step."
            case _:
                raise PerdureError("use /effort LEVEL, such as low or high")

    def _configure(self, changes: Adjustable) -> None:
        self.agent.log.emit(SessionConfigured(options=self.agent.state.options.adjusted(changes)))
