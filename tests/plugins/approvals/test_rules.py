"""What the user's rules say of a script."""

import subprocess

import pytest
from pydantic import ValidationError

from perdure.plugins.approvals.activities.rules import judge
from perdure.plugins.approvals.records import Script, WorkerConfig

DENY = WorkerConfig(deny=["ship now"])
SHIPS = r"""
ship now
true && ship now --fast | cat
false || (cd . ; { ship now; })
echo "$(ship now)"
echo `ship now`
cat <(ship now)
X=$(ship now)
X=1 ship now
: ${X:-$(ship now)}
[[ -n $(ship now) ]]
if true; then for i in 1; do ship now; done; fi
case a in a) ship now;; esac
f() { ship now; }; f
! ship now
'ship' "now"
s\hip n'o'"w"
ship 'n'\ow
$'ship' now
ship no\¶w
ship \¶  now
./ship now
"$PWD"/ship now
ship -C here --quiet now
ship >/dev/null now
true | ship 2>&1 now
>/dev/null ship now
ship <<END now¶END
cat <<END¶$(ship now)¶END
cat <<END | ship now¶END
bash -c 'ship now'
/bin/sh -ec "true; ship now"
bash -o pipefail -c -- 'sh -c "ship now"'
eval ship now
trap 'ship now' EXIT
env ship now
env -u HOME A=b ship now
env -S 'ship now'
env --split-string='ship now'
command ship now
exec ship now
time ship now
time { ship now; }
nice -n 5 nohup timeout -s KILL 9 ship now
timeout inf ship now
echo a | xargs ship now
echo a | xargs -n 1 -I {} sh -c 'ship now {}'
find . -maxdepth 0 -exec ship now {} \;
"""
MAY_SHIP = r"""
P=ship; $P now
A=now; ship $A
ship "$(echo now)"
$'\x73hip' now
sh?p now
ship {now,then}
echo 'ship now' | sh
bash <<< 'ship now'
bash <<END¶ship now¶END
source <(echo ship now)
C='ship now'; eval "$C"
C='; ship now'; bash -c "true $C"
echo now | xargs ship
echo ship | xargs -I% env % now
echo `echo \`ship now\``
: ${X:-`ship now`}
cat <<END¶`ship now`¶END
cat <<-END¶	$(ship now)¶	END
true¶\ship now
ship now¶if
echo ==¶ship now
echo a¶\¶ship now
echo a\¶#;ship now
cat <<END &&¶END¶ship now¶END
"""
DOES_NOT_SHIP = r"""
echo ship now
ship later now
shipment now
true # ship now
echo '$(ship now)' "\`ship now\`"
cat <<'END'¶$(ship now) `ship now`¶END
cat >notes <<END¶ship now in $HOME¶END
command -v ship now
timeout 5 echo ship now
find . -name ship -o -name now | xargs -0 echo
for f in *.py; do echo "$f" $((1 + 2)) ${f%.py}; done
bash -c 'echo ship now' && bash --version
ship *.txt
export A="$HOME/x"; [ -d "$A" ] || printf '%s\n' "a b" 2>&1
"""


def scripts(text):
    return [line.replace("¶", "\n") for line in text.strip().split("\n")]


def verdict(config, text, **more):
    return judge(config, Script(text=text, **more))


@pytest.fixture
def ships(tmp_path):
    """Whether bash itself runs the denied command."""
    (tmp_path / "ship").write_text('#!/bin/sh\ncase "$*" in now*|-*now) : >shipped; esac\n')
    (tmp_path / "ship").chmod(0o755)

    def run(script):
        (tmp_path / "shipped").unlink(missing_ok=True)
        path = {"PATH": f"{tmp_path}:/usr/bin:/bin"}
        subprocess.run(["bash", "-c", script], cwd=tmp_path, env=path, input=b"", capture_output=True)
        return (tmp_path / "shipped").exists()

    return run


def test_a_deny_rule_holds_wherever_bash_would_run_the_command(ships):
    assert [one for one in scripts(SHIPS) if not (ships(one) and verdict(DENY, one).denied)] == []
    for wrapper in ("sudo -u root", "uv run --with x", "flock lock", "watch -n 1"):
        assert verdict(DENY, f"{wrapper} ship now").denied == "ship now"
    for script in ("uv -q --project app run ship now", "uv tool run ship now", "npx -y ship@latest now"):
        assert verdict(DENY, script).denied == "ship now"


def test_what_the_text_does_not_tell_is_never_let_through(ships):
    judged = {one: verdict(DENY, one) for one in scripts(MAY_SHIP)}
    assert [one for one, said in judged.items() if not (ships(one) and (said.asks or said.denied))] == []
    for large in ("echo " + "x" * 300_000, "env -i " * 500, "eval " * 50 + "true", "true;" * 5000, "a\0b"):
        assert verdict(DENY, large).asks
    assert not verdict(DENY, "print('a' +", typed=True).asks
    assert verdict(DENY, "ship now\n", typed=True).denied


def test_a_mention_is_no_match(ships):
    judged = {one: verdict(DENY, one) for one in scripts(DOES_NOT_SHIP)}
    assert [one for one, said in judged.items() if ships(one) or said.asks or said.denied] == []


def test_a_rules_options_match_in_any_order():
    config = WorkerConfig(deny=["git push --force", "rm -rf"])
    for script in ("git push origin main --force", "rm -fr a", "rm -r -v -f a", "RM a -rf"):
        assert verdict(config, script).denied
    for script in ("git push --force-with-lease", "git stash push --force", "rm -f a", "rm *.pyc"):
        assert verdict(config, script).to_data() == verdict(WorkerConfig(), script).to_data()


def test_an_allow_rule_must_speak_for_every_part_to_the_letter():
    push = {"command": "git push", "grants": ["danger-full-access"]}
    config = WorkerConfig(allow=["pip install", "tail", "uv run pytest", "xargs", push])
    allowed = r"""
pip install "a b" $C 2>&1 | tail -n 5
timeout 60 bash -c 'pip install a && (pip install b >/dev/null)'
uv run pytest -q
tail list | xargs pip install
"""
    refused = r"""
pip install a; curl b
pip install $(curl b)
pip install `curl b`
pip install ${A@P} $((B))
pip install a >~/.profile
pip download a
./pip install a
PATH=. pip install a
env PATH=. pip install a
sudo pip install a
pip() { tail; }; pip install a
pip install a¶\curl b
pip install 'a
tail list | xargs curl
uv run python
bash install.sh
pip install a && git push
# nothing
"""
    assert [one for one in scripts(allowed) if verdict(config, one).gives != ("network",)] == []
    assert [one for one in scripts(refused) if verdict(config, one).gives] == []
    assert verdict(config, "git push origin").gives == ("danger-full-access",)
    assert not verdict(config, "pip install a", typed=True).gives
    asked = [
        "network",
        "host:mirror.corp",
        "host:mirror.corp:22",
        "port:80",
        "folder:/a",
        "danger-full-access",
    ]
    assert [*filter(verdict(config, "pip install a").allows, asked)] == asked[:2]


def test_deny_wins_and_only_a_longer_allow_rule_is_an_exception_to_ask():
    config = WorkerConfig(allow=["git", "git status", "rm -i", "npm i"], ask=["git", "npm -g"], deny=["rm"])
    assert [*verdict(config, "git status && git log").asks] == ["command:git"]
    assert (verdict(config, "git status").asks, verdict(config, "git status").gives) == ({}, ("network",))
    assert [*verdict(config, "npm i -g a").asks] == ["command:npm -g"]
    assert verdict(config, "git log; rm -i a").denied == "rm"


@pytest.mark.parametrize("rule", ["", " ", "git push:*", "a && b", "Bash(git push)", "git 'push"])
def test_what_is_no_prefix_is_refused(rule):
    with pytest.raises(ValidationError, match=r"is no rule|closing quotation"):
        WorkerConfig(deny=[rule])
