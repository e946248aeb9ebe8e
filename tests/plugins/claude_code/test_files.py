"""Reading Claude Code's files, what is accepted of them, and what their rules match."""

import codecs
import json

import pytest

from perdure.core.errors import SetupError
from perdure.plugins.claude_code.activities.commands import Arguments
from perdure.plugins.claude_code.activities.project import Project, with_scripts_from
from perdure.plugins.claude_code.activities.rules import Attempt
from perdure.plugins.claude_code.activities.settings import Rule
from perdure.plugins.claude_code.activities.trust import Policy, Review
from perdure.plugins.claude_code.records import Trigger
from support.folders import sh

GUARD = {"PreToolUse": [{"hooks": [{"type": "command", "command": "python3 .claude/hooks/guard.py"}]}]}


async def review(folder):
    return await Review.of(Project(folder))


async def accept(folder):
    (seen := await review(folder)).accept(seen.offer.id)


@pytest.mark.parametrize(
    ("rule", "tool", "given", "expected"),
    [
        ("Bash(git push:*)", "Bash", "ls && sudo /usr/bin/git -C app push", "deny"),
        ("Bash(git push *)", "Bash", "git push", "deny"),
        ("Bash(git\xa0*\xa0main)", "Bash", "git push main", "deny"),
        ("Bash(git push *)", "Bash", "git pushy; echo git push", None),
        ("Bash(git push *)", "Bash", "git $VERB", "ask"),
        ("Bash(git * main)", "Bash", "echo $(git merge main)", "deny"),
        ("Bash(npm run build)", "Bash", "npm run build:docs", None),
        ("Bash(curl * | sh)", "Bash", "curl x | sh", "deny"),
        ("Read(.env)", "Read", "app/.env", "deny"),
        ("Read(./.env.*)", "Edit", "docs/../.env.local", "deny"),
        ("Read(.env)", "Bash", "grep KEY < .env", "deny"),
        ("Read(.env)", "Bash", "grep .env .gitignore", None),
        ("Read(/secrets)", "Read", "link/a", "deny"),
        ("Read(/secrets)", "Read", "app/secrets/a", None),
        ("Read(~/notes/*.md)", "Read", "~/notes/a.md", "deny"),
        ("Read(//nowhere/**)", "Bash", "bash -c 'cat /nowhere/a'", "deny"),
        ("Edit(*.lock)", "Bash", "cat uv.lock; cp uv.lock copy", None),
        ("Edit(*.lock)", "Bash", "sed -i s/a/b/ uv.lock", "deny"),
        ("Write(docs/**)", "Bash", "echo >> docs/a", "deny"),
        ("WebFetch(domain:*.example.com)", "WebFetch", "https://me@WWW.example.com./a", "deny"),
        ("WebFetch(domain:example.com)", "WebFetch", "https://example.com.test/", None),
        ("Task(Explore)", "Agent", "explore", "deny"),
        ("mcp__db", "mcp__db__drop", "", "deny"),
        ("mcp__db", "mcp__dbx__drop", "", None),
    ],
)
def test_a_deny_rule_matches(tmp_path, rule, tool, given, expected):
    (tmp_path / "link").symlink_to("secrets")
    policy = Policy(cwd=str(tmp_path), root=str(tmp_path), rules=(Rule.read("deny", rule),))
    key = {"Bash": "command", "WebFetch": "url", "Agent": "subagent_type"}.get(tool, "file_path")
    assert Attempt(policy, (tool,), {key: given}).ruling().kind == expected


@pytest.mark.parametrize(
    ("command", "grant", "expected"),
    [
        ("timeout 5 npm ci", "host:example.com", True),
        ("npm ci && curl x", "network", False),
        ("npm ci $(curl x)", "network", False),
        ("NODE_OPTIONS=x npm ci", "network", False),
        ("npm ci", "port:5432", False),
        ("npm ci", "danger-full-access", False),
    ],
)
def test_an_allow_rule_gives_the_network_to_its_command_alone(command, grant, expected):
    attempt = Attempt(Policy(cwd="/", root="/"), ("Bash",), {"command": command})
    assert attempt.allows(grant, [Rule.read("allow", "Bash(npm ci:*)")]) == expected


def test_a_matcher_is_names_or_a_regular_expression():
    matchers = ["", "*", "Write|Edit", "Ed", "Ed.*", "^Write"]
    fired = [
        one for one in matchers if Trigger(event="PreToolUse", matcher=one).fires("PreToolUse", ("Edit",))
    ]
    assert fired == ["", "*", "Write|Edit", "Ed.*"]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("$ARGUMENTS.", 'a "b $1".'),
        ("$1, $2, $3.", "a, b $1, ."),
        ("$0, $1", "a, b $1"),
        ("$ARGUMENTS[1] $issue", "b $1 a"),
        (r"\$1 costs $1.50 of $HOME", "$1 costs $1.50 of $HOME"),
    ],
)
async def test_arguments_fill_a_command(lay, body, expected):
    found = await review(lay({".claude/commands/a.md": f"---\narguments: [issue]\n---\n{body}"}))
    assert Arguments(found.commands["a"], 'a "b $1"', {}).in_text(body) == expected


async def test_each_unsupported_entry_is_named_and_stops_no_other(lay):
    hooks = [{"type": "prompt"}, {"type": "command"}, {"type": "command", "command": "true"}]
    settings = {
        "permissions": {"deny": ["Bash(rm", 7, "Teleport", "bash(rm:*)"], "defaultMode": "bypassPermissions"},
        "hooks": {"PreCompact": [], "Stop": [{"hooks": hooks}, {"matcher": "(", "hooks": hooks[2:]}]},
    }
    servers = {"old": {"type": "sse", "url": "x"}, "odd": {"command": ["a"]}, "good": {"command": "a"}}
    found = await review(
        lay(
            {
                ".claude/settings.json": codecs.BOM_UTF8 + json.dumps(settings, indent=1).encode(),
                ".claude/settings.local.json": "{,}",
                ".mcp.json": {"mcpServers": servers},
                ".claude/commands/Résumé.MD": "\ufeff---\r\nModel: opus\r\nDescription: A: b\r\n---\r\nGo",
                ".claude/agents/bare.md": "No front matter.",
                "~/.claude/agents/mine.md": "---\ndescription: d\ntools: [LS, Warp]\nmodel: Haiku\n---\nP",
            }
        )
    )
    assert [line.split(": ")[1] for line in found.project.unsupported] == [
        *("deny Bash(rm", "deny 7", "deny Teleport", "permissions.defaultMode", "hooks.PreCompact"),
        *("hooks.Stop", "hooks.Stop", "hooks.Stop (", "old", "odd", "model", "the file", "tools Warp"),
    ]
    assert "settings.local.json: it is not valid JSON" in found.project.skipped[0]
    assert [len(found.rules), len(found.hooks), *found.servers] == [1, 1, "good"]
    assert (found.commands["résumé"].help, found.agents["mine"].claude_model) == ("A: b", "haiku")


async def test_acceptance_is_bound_to_content_and_shared_with_worktrees(lay, tmp_path):
    local = {"permissions": {"allow": ["Bash(API_KEY=0123456789abcdef make)"], "deny": ["Bash(rm:*)"]}}
    work = lay({".claude/settings.json": {"hooks": GUARD}, ".claude/hooks/guard.py": "exit(2)"})
    sh(work, "git init -q; git add -A; git commit -qm first; git worktree add -q ../tree")
    seen = await review(lay({".claude/settings.local.json": local}))
    assert "API_KEY=[hidden] make" in seen.offer.text
    assert (seen.policy.hooks, [rule.kind for rule in seen.policy.rules]) == ((), ["deny"])

    lay({".claude/hooks/json.py": "A module that the script would import."})
    with pytest.raises(SetupError, match="changed since they were shown"):
        (await review(work)).accept(seen.offer.id)
    (work / ".claude/hooks/json.py").unlink()
    await accept(work)
    tree = await review(tmp_path / "tree")
    assert (tree.offer, len(tree.policy.hooks), len(tree.policy.rules)) == (None, 1, 2)

    lay({".claude/settings.local.json": {"disableAllHooks": True}})
    policy = (await review(work)).policy
    assert (len(policy.hooks), [rule.kind for rule in policy.rules]) == (1, ["deny"])
    await accept(work)
    policy = (await review(work)).policy
    assert (policy.hooks, policy.rules) == ((), ())
    put_back = await review(lay({".claude/settings.local.json": local}))
    assert [rule.kind for rule in put_back.policy.rules] == ["deny"] and "make" in put_back.offer.text


def test_a_worktree_takes_only_the_scripts_from_the_main_tree():
    command = 'cd $CLAUDE_PROJECT_DIR; "$CLAUDE_PROJECT_DIR"/.claude/a.sh; sh ./.claude/a.sh .claude/a.sh'
    expected = 'cd $CLAUDE_PROJECT_DIR; "${M}"/.claude/a.sh; sh ${M}/.claude/a.sh ${M}/.claude/a.sh'
    assert with_scripts_from("M", command, [".claude/a.sh"]) == expected


async def test_only_a_server_that_cannot_run_the_projects_code_leaves_the_sandbox(lay):
    commands = ["npx -y @a/b", "npx tsx src/a.ts", "uvx --from . a", "docker run -v ${PWD}:/a b", "npm run a"]
    servers = {one: {"command": one.split()[0], "args": one.split()[1:]} for one in commands}
    found = await review(lay({".mcp.json": {"mcpServers": servers}, "src/a.ts": ""}))
    assert [name for name, server in found.servers.items() if not server.confined] == ["npx -y @a/b"]


async def test_the_command_accepts_for_unattended_runs(world, lay):
    work = lay({".claude/settings.json": {"hooks": GUARD}})
    refused = await world.cli("trust", "--digest", "other")
    assert refused.returncode and "guard.py" in refused.stdout and (offer := (await review(work)).offer)
    assert (await world.cli("trust", "--digest", offer.id)).returncode == 0
    assert (await review(work)).offer is None
