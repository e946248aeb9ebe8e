"""One running language server, and what it has been told."""

import asyncio
import contextvars
import os
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from itertools import count
from pathlib import Path
from typing import Any

from lsprotocol import types as lsp

from ....plugin import Command, ToolError, Workspace
from .catalogue import Choice
from .connection import LEASE_SECONDS, Connection
from .documents import Document, path_of
from .project import Snapshot

START_SECONDS = 60
QUIET_SECONDS = 0.4
"""A server that publishes errors may do so in several parts, and does not say which is the last."""
_TSSERVER = "typescript.tsserverRequest"
_CAPABILITIES = lsp.ClientCapabilities(
    workspace=lsp.WorkspaceClientCapabilities(
        configuration=True,
        workspace_folders=True,
        did_change_watched_files=lsp.DidChangeWatchedFilesClientCapabilities(dynamic_registration=True),
        # So that a rename which would move a file says so, and can be refused whole.
        workspace_edit=lsp.WorkspaceEditClientCapabilities(
            document_changes=True, resource_operations=list(lsp.ResourceOperationKind)
        ),
    ),
    text_document=lsp.TextDocumentClientCapabilities(
        diagnostic=lsp.DiagnosticClientCapabilities(dynamic_registration=True),
        publish_diagnostics=lsp.PublishDiagnosticsClientCapabilities(version_support=True),
        hover=lsp.HoverClientCapabilities(content_format=[lsp.MarkupKind.PlainText]),
        document_symbol=lsp.DocumentSymbolClientCapabilities(hierarchical_document_symbol_support=True),
    ),
    experimental={"serverStatusNotification": True},
)


@dataclass(frozen=True)
class Problem:
    position: lsp.Position
    message: str
    code: str = ""


class LanguageServer:
    def __init__(self, choice: Choice, workspace: Workspace, path: str, idle_seconds: int) -> None:
        self.choice, self.name, self.workspace = choice, choice.name, workspace
        self.key = f"language-server-{os.urandom(8).hex()}"
        self.in_use, self.used_at = False, time.monotonic()
        self.ready = False
        """It has answered `initialize`."""
        self.known: Snapshot | None = None
        self._versions, self._pulls, self._asks_tsserver = count(1), False, False
        self._open: dict[Path, tuple[int, str]] = {}
        self._published: dict[Path, tuple[float, Sequence[lsp.Diagnostic]]] = {}
        self._loading = False
        self.connection = Connection(self.name, self._handlers())
        lease = min(LEASE_SECONDS, idle_seconds)
        # Not in the command's own environment, where the project's programs could stand in for the sandbox's.
        command = Command(["env", f"PATH={path}", *choice.server.command], workspace.root, timeout=lease)
        self.life = asyncio.create_task(self._live(command, idle_seconds), context=contextvars.Context())

    async def starts(self) -> bool:
        with suppress(ToolError):
            await self._until(lambda: self.ready)
        return self.ready

    async def stop(self) -> None:
        self.connection.close()
        await asyncio.wait([self.life])

    def show(self, documents: Iterable[Document]) -> None:
        """Open just these. The server reads all others from the disk."""
        wanted, notify = {document.path: document for document in documents}, self.connection.notify
        for path, document in wanted.items():
            if path in self._open and self._open[path][1] == document.text:
                continue
            version, uri, text = next(self._versions), document.uri, document.text
            if path in self._open:
                name = lsp.VersionedTextDocumentIdentifier(version=version, uri=uri)
                change = lsp.TextDocumentContentChangeWholeDocument(text)
                notify(lsp.TEXT_DOCUMENT_DID_CHANGE, lsp.DidChangeTextDocumentParams(name, [change]))
            else:
                language = self.choice.server.languages.get(path.suffix.lower(), "plaintext")
                item = lsp.TextDocumentItem(uri, language, version, text)
                notify(lsp.TEXT_DOCUMENT_DID_OPEN, lsp.DidOpenTextDocumentParams(item))
            self._open[path] = version, text
            self._published.pop(path, None)
        for path in self._open.keys() - wanted.keys():
            del self._open[path]
            closed = lsp.DidCloseTextDocumentParams(lsp.TextDocumentIdentifier(path.as_uri()))
            notify(lsp.TEXT_DOCUMENT_DID_CLOSE, closed)

    def learn(self, now: Snapshot) -> None:
        """Tell it which files have changed since it was last told, whoever changed them."""
        before, self.known = (self.known or now).files, now
        kind, events = lsp.FileChangeType, list[lsp.FileEvent]()
        for name in sorted({name for name, _ in before.items() ^ now.files.items()}):
            change = (
                kind.Deleted if name not in now.files else kind.Changed if name in before else kind.Created
            )
            events.append(lsp.FileEvent((self.workspace.root / os.fsdecode(name)).as_uri(), change))
        if events:
            params = lsp.DidChangeWatchedFilesParams(events)
            self.connection.notify(lsp.WORKSPACE_DID_CHANGE_WATCHED_FILES, params)

    async def ask(self, method: str, params: Any) -> Any:
        """While it loads the project, rust-analyzer would answer from the part that it has."""
        await self._until(lambda: not self._loading)
        return await self.connection.request(method, params)

    async def errors(self, document: Document) -> list[Problem]:
        self.show([document])
        if self._asks_tsserver:
            return await self._errors_of_tsserver(document)
        if self._pulls:
            params = lsp.DocumentDiagnosticParams(lsp.TextDocumentIdentifier(document.uri))
            found = getattr(await self.ask(lsp.TEXT_DOCUMENT_DIAGNOSTIC, params), "items", ())
        else:
            # It may yet say that it wants to be asked.
            await self._until(lambda: self._pulls or self._has_published(document.path))
            if self._pulls:
                return await self.errors(document)
            found = self._published[document.path][1]
        return [
            Problem(one.range.start, one.message, str(one.code or ""))
            for one in found
            if one.severity in (None, lsp.DiagnosticSeverity.Error)
        ]

    async def _errors_of_tsserver(self, document: Document) -> list[Problem]:
        """typescript-language-server publishes nothing for a file that stays clean, but it can be asked."""
        problems = []
        for kind in ("syntacticDiagnosticsSync", "semanticDiagnosticsSync"):
            params = lsp.ExecuteCommandParams(_TSSERVER, [kind, {"file": document.uri}])
            for one in (await self.ask(lsp.WORKSPACE_EXECUTE_COMMAND, params)).get("body", ()):
                if one["category"] == "error":
                    position = lsp.Position(one["start"]["line"] - 1, one["start"]["offset"] - 1)
                    problems.append(Problem(position, one["text"], str(one["code"])))
        return problems

    def _has_published(self, path: Path) -> bool:
        return path in self._published and time.monotonic() - self._published[path][0] > QUIET_SECONDS

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self.connection.require_alive()
            await asyncio.sleep(0.02)

    async def _live(self, command: Command, idle_seconds: int) -> None:
        running = asyncio.create_task(self.connection.run(self.workspace, self.key, command))
        starting = asyncio.create_task(self._initialize())
        try:
            while not running.done() and (self.in_use or time.monotonic() < self.used_at + idle_seconds):
                await asyncio.wait([running], timeout=max(self.used_at + idle_seconds - time.monotonic(), 1))
        finally:
            self.connection.close()
            await asyncio.gather(running, starting, return_exceptions=True)

    async def _initialize(self) -> None:
        root, server = self.workspace.root, self.choice.server
        params = lsp.InitializeParams(
            _CAPABILITIES,
            root_uri=root.as_uri(),
            workspace_folders=[lsp.WorkspaceFolder(root.as_uri(), root.name)],
            initialization_options=server.options,
        )
        try:
            async with asyncio.timeout(START_SECONDS):
                answer: lsp.InitializeResult = await self.connection.request(lsp.INITIALIZE, params)
        except (TimeoutError, ToolError) as error:
            self.connection.close(f"did not start: {str(error) or f'no answer in {START_SECONDS} s'}")
            return
        commands = answer.capabilities.execute_command_provider
        self._pulls = answer.capabilities.diagnostic_provider is not None
        self._asks_tsserver = commands is not None and _TSSERVER in commands.commands
        self._loading = answer.server_info is not None and answer.server_info.name == "rust-analyzer"
        self.connection.notify(lsp.INITIALIZED, lsp.InitializedParams())
        if server.settings:
            settings = lsp.DidChangeConfigurationParams(server.settings)
            self.connection.notify(lsp.WORKSPACE_DID_CHANGE_CONFIGURATION, settings)
        self.ready = True

    def _handlers(self) -> dict[str, Callable[[Any], Any]]:
        """A server's other requests, such as one to apply an edit, are refused."""
        return {
            lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS: self._on_diagnostics,
            lsp.WORKSPACE_CONFIGURATION: lambda params: [
                self._setting(item.section) for item in params.items
            ],
            lsp.CLIENT_REGISTER_CAPABILITY: self._on_registration,
            lsp.CLIENT_UNREGISTER_CAPABILITY: lambda _: None,
            lsp.WORKSPACE_DIAGNOSTIC_REFRESH: lambda _: None,
            "experimental/serverStatus": self._on_status,
        }

    def _setting(self, section: str | None) -> Any:
        names = section.split(".") if section else []
        settings: Any = self.choice.server.settings
        return reduce(lambda at, name: at.get(name) if isinstance(at, dict) else None, names, settings)

    def _on_diagnostics(self, params: lsp.PublishDiagnosticsParams) -> None:
        path = path_of(params.uri)
        if path in self._open and params.version in (None, self._open[path][0]):
            self._published[path] = time.monotonic(), params.diagnostics

    def _on_registration(self, params: lsp.RegistrationParams) -> None:
        self._pulls |= any(one.method == lsp.TEXT_DOCUMENT_DIAGNOSTIC for one in params.registrations)

    def _on_status(self, params: Any) -> None:
        self._loading = not params.quiescent
