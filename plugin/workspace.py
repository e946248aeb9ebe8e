"""For tools that work on files and processes, and for providers of workspaces."""

from ..activities.workspace.base import (
    MAX_OUTPUT_BYTES,
    Command,
    Exit,
    FileInfo,
    Process,
    Workspace,
    WrappedWorkspace,
    WriteLog,
    wrappers_of,
)
from ..activities.workspace.changes import Revise, change_file
from ..activities.workspace.context import LOCATE, WORKSPACE, ProvidesWorkspace, provides_workspace
from ..activities.workspace.editing import Edit, edit_file, revise_text, write_file
from ..activities.workspace.folders import SessionFolder, file_name, remove_folder
from ..activities.workspace.git import GitFailed, git_binary, see_through
from ..activities.workspace.launching import python_program
from ..activities.workspace.local import LocalWorkspace
from ..activities.workspace.names import as_it_looks, find_path, look_alike
from ..activities.workspace.output import (
    LIVE_SECONDS,
    LiveOutput,
    head_and_tail,
    masked,
    pause_since,
    shortened,
    spill,
)
from ..activities.workspace.reading import (
    Window,
    observe,
    read_cells,
    read_window,
    require_file,
    version_of,
    why_unseen,
)
from ..activities.workspace.reading import describe as show_window
from ..activities.workspace.scripts import UNATTENDED, check_script, report_exit
from ..activities.workspace.secret_files import holds_secrets, is_dotenv
from ..activities.workspace.terminal.base import Picture, Screen, Terminal
from ..activities.workspace.terminal.hosted import in_terminal
from ..activities.workspace.text import (
    CRLF,
    LF,
    as_utf8,
    line_end_at,
    replace_text,
    require_same_encoding,
    require_text,
    rewrite_text,
    unified_diff,
    with_line_ends,
)
from ..core.activity_types import Locate, Located
from ..core.private_files import make_folder, read_if_there

__all__ = [
    "CRLF", "LF", "LIVE_SECONDS", "LOCATE", "MAX_OUTPUT_BYTES", "UNATTENDED", "WORKSPACE", "Command", "Edit",
    "Exit", "FileInfo", "GitFailed", "LiveOutput", "LocalWorkspace", "Locate", "Located", "Picture",
    "Process", "ProvidesWorkspace", "Revise", "Screen", "SessionFolder", "Terminal", "Window", "Workspace",
    "WrappedWorkspace", "WriteLog", "as_it_looks", "as_utf8", "change_file", "check_script", "edit_file",
    "file_name", "find_path", "git_binary", "head_and_tail", "holds_secrets", "in_terminal", "is_dotenv",
    "line_end_at", "look_alike", "make_folder", "masked", "observe", "pause_since", "provides_workspace",
    "python_program", "read_cells", "read_if_there", "read_window", "remove_folder", "replace_text",
    "report_exit", "require_file", "require_same_encoding", "require_text", "revise_text", "rewrite_text",
    "see_through", "shortened", "show_window", "spill", "unified_diff", "version_of", "why_unseen",
    "with_line_ends", "wrappers_of", "write_file",
]  # fmt: skip
