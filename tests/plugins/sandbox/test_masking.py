"""The values of a project's `.env` never show, and the files that hold them stay whole."""

import re
from pathlib import Path

import pytest

from perdure.activities.workspace.secret_files import is_dotenv
from support.waiting import eventually

KEY = "fk9Xw2Lq7Zt4Vb8Nm3Rc6Hd1"
PLAIN = (
    "DEBUG=true\nPORT=3000\nHOST=localhost\nNODE_ENV=development\nREGION=us-east-1\nTOKEN_TTL=86400000\n"
    "AUTH_URL=http://localhost:3000/auth\nMODEL=claude-sonnet-4-5-20250929\nTITLE='Café Müller'\n"
    "DB_USER=bakery\nSETTINGS=config.settings.local\nKEY_FILE=./certs/dev.pem\nMAX_TOKENS=4096\n"
)

pytestmark = pytest.mark.parametrize("backend", ["bubblewrap"])


def unlabelled(text):
    return re.sub(r"\[masked:[^]]+\]", "*", text)


async def test_secrets_are_masked_in_any_form_and_plain_values_are_not(box):
    secrets = (
        f'export API_KEY="{KEY}" # live\n\n# OLD_KEY=an0ld9k3y7\nDB_PASS=hunter2\nPG_PASSWORD=postgres\n'
        "DB_PASSWORD=bakery\nURL=postgres://me:p%40ss-wörd@db/shop\nHOOK=https://chat.example/T0a1B2c3D4e5\n"
        'PEM="-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n-----END KEY-----"\n'
    )
    box.put("api/.env.local", "\ufeff" + (secrets + PLAIN).replace("\n", "\r\n"))
    shown = unlabelled(await box.succeeds("tr -d '\\r' <api/.env.local"))
    assert shown == (
        '\ufeffexport API_KEY="*" # live\n\n# OLD_KEY=*\nDB_PASS=*\nPG_PASSWORD=*\nDB_PASSWORD=*\n'
        'URL=postgres://me:*@db/shop\nHOOK=*\nPEM="-----BEGIN KEY-----\n*\n-----END KEY-----"\n' + PLAIN
    )
    said = await box.succeeds(f"echo postgres bakery p@ss-wörd; printf me:{KEY} | base64")
    assert unlabelled(said) == "postgres bakery *\nbWU6*\n"
    await box.succeeds("mv api/.env.local moved")
    assert KEY not in (await box("read", file_path="moved")).text


async def test_an_example_is_no_secret(box):
    assert [name for name in (".env", ".ENV.prod", "ci.env", ".envrc") if not is_dotenv(name)] == []
    assert not any(map(is_dotenv, (".env.example", ".env.local.sample", "example.env", ".env.d.ts")))
    for name in (".env", ".env.example"):
        box.put(name, "API_KEY=paste-it-in\n")
    assert (await box("read", file_path=".env.example")).text == "1\tAPI_KEY=paste-it-in"
    (box.cwd / "link").symlink_to(".env")
    for name in (".env", "link"):
        assert (await box("read", file_path=name)).error.code == "NEEDS_APPROVAL"


async def test_many_private_keys_do_not_crowd_out_an_env(box, monkeypatch):
    monkeypatch.setattr("perdure.activities.workspace.masking.MAX_SECRETS", 3)
    box.put("test.pem", "-----BEGIN PRIVATE KEY-----\n" + "".join(f"{n}{KEY[::-1]}\n" for n in range(5)))
    box.put("api/.env", f"API_KEY={KEY}\n")
    assert unlabelled(await box.succeeds("cat api/.env")) == "API_KEY=*\n"


async def test_no_cut_shows_a_part_of_a_value(box):
    box.put(".env", f"API_KEY={KEY}\n")
    box.put("long", "." * 1985 + KEY + "\n")
    box.put("many", f"{KEY}\n" * 5000)
    outputs = [await box("read", file_path="long"), await box("grep", pattern=".", path="long")]
    outputs += [await box.sh("cat many"), await box("grep", pattern=".", path="many")]
    saved = [path.read_text() for path in Path(outputs[2].meta["spill"]).parent.iterdir()]
    assert len(saved) == 2
    for text in (*(output.text for output in outputs), *saved):
        assert KEY[:5] not in text and KEY[-5:] not in text


async def test_live_output_waits_for_the_rest_of_a_value(box):
    halves = f"printf 'is {KEY[:9]}'; until [ -e go ]; do sleep 0.02; done; echo {KEY[9:]}; sleep 600"
    async with box.services.store.subscribe(box.session) as subscription:
        attempt = box.attempt("bash", box.request(command=f"echo API_KEY={KEY} >.env; {halves}"))
        (first,) = await eventually(lambda: subscription.next(1))
        box.put("go", "")
        (second,) = await eventually(lambda: subscription.next(1))
    assert (first.text, unlabelled(second.text)) == ("is ", "*\n")
    assert KEY[:9] not in (await attempt.cancel()).text


async def test_a_file_with_a_masked_value_is_edited_without_harm(box):
    box.put(".env", f"API_KEY={KEY}\n")
    file = box.put("conf.py", f"key = '{KEY}'\r\nretries = 7\r\n")
    mark = re.search(r"\[masked:.*?\]", (await box("read", file_path="conf.py")).text)[0]
    outputs = [
        await box("edit", file_path="conf.py", old_string=f"key = '{mark}'", new_string=f'KEY = "{mark}"'),
        await box("edit", file_path="conf.py", old_string="7", new_string="8", replace_all=True),
        await box("write", file_path="conf.py", content=f'# New\nKEY = "{mark}"\nretries = 8\n'),
    ]
    assert not any(output.error or KEY.encode() in output.to_json() for output in outputs)
    assert "in 2 places" not in outputs[1].text
    for refused in (
        await box("write", file_path="copy.py", content=f"KEY = '{mark}'"),
        await box.sh(f"echo \"KEY = '{mark}'\" >conf.py"),
    ):
        assert refused.error.code == "MASKED_VALUE"
    assert (await box("edit", file_path="conf.py", old_string=KEY[:4], new_string="x")).error
    assert file.read_bytes() == f'# New\r\nKEY = "{KEY}"\r\nretries = 8\r\n'.encode()
    assert not (box.cwd / "copy.py").exists()
