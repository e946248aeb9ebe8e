import psutil

from support.waiting import eventually

ESCAPING = """
sleep 300 & echo $! >> pids
(setsid sleep 300 & echo $! >> pids)
echo started; echo $$ >> pids; sleep 300
"""


def living(tools):
    return [pid for pid in map(int, tools.text("pids").split()) if psutil.pid_exists(pid)]


async def test_the_persistent_shell_keeps_its_state_until_it_ends(tools):
    await tools.open("local", "persistent_shell")

    async def bash(command):
        return (await tools("bash", command=command)).text

    assert await bash("mkdir a; cd a; x=é; f() { printf %s $x; }; cat; false") == "[exit code: 1]"
    assert "[exit code: 2]" in await bash("echo 'open")
    assert await bash("f; basename $PWD") == "éa\n"
    assert len(await bash("seq 100000")) <= 16_000
    assert await bash("exec >/dev/null; echo hidden") == "(no output)"
    assert "[exit code: 4]\n[The shell has ended." in await bash("exit 4")
    assert (await bash("echo ${x:-unset}")).startswith("unset\n\n[This ran in a new shell")
    attempt = tools.attempt("bash", tools.request(command=ESCAPING))
    await eventually(lambda: len(living(tools)) == 3)
    assert (await attempt.cancel()).error.code == "ABORTED" and living(tools) == []
    await tools.open("local", "persistent_shell", persistent_shell={"timeout_ms": 100})
    assert (await tools("bash", command="sleep 300")).error.code == "TOOL_TIMEOUT"
