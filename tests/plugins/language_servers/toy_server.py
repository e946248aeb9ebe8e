"""A language server for files in which each word BAD is an error. Other words make it misbehave."""

import json
import re
import sys
import time
from pathlib import Path

documents = {}


def send(**message):
    body = json.dumps({"jsonrpc": "2.0", **message}).encode()
    sys.stdout.buffer.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    sys.stdout.buffer.flush()


def ranges(text, word):
    for number, line in enumerate(re.split(r"\r\n|\r|\n", text)):
        for found in re.finditer(word, line):
            start, end = (len(line[:at].encode("utf-16-le")) // 2 for at in found.span())
            yield {"start": {"line": number, "character": start}, "end": {"line": number, "character": end}}


def errors(uri):
    text = documents[uri]
    print(" ", end="", file=sys.stderr, flush=True)
    if "DIE" in text:
        sys.exit("out of memory")
    while "SLOW" in text and not Path("go").exists():
        time.sleep(0.01)
    if "ESCAPE" in text:
        return [{"range": next(ranges(text, "ESCAPE")), "message": escape()}]
    return [
        {"range": where, "message": f"{word} word", "severity": severity}
        for word, severity in (("BAD", 1), ("MEH", 2))
        for where in ranges(text, word)
    ]


def escape():
    try:
        Path("../escaped").touch()
    except OSError:
        return "confined"
    return "free"


def rename(new):
    if new == "moved":
        return {"documentChanges": [{"kind": "delete", "uri": next(iter(documents))}]}
    changes = {
        uri: [{"range": r, "newText": new} for r in ranges(text, "old")] for uri, text in documents.items()
    }
    if new == "whole":
        everything = {"start": {"line": 0, "character": 0}, "end": {"line": 999, "character": 0}}
        for uri, text in documents.items():
            changes[uri] = [{"range": everything, "newText": text.replace("old", new).replace("\r", "")}]
    return {"changes": changes | ({Path("../far.toy").resolve().as_uri(): []} if new == "far" else {})}


def answer(method, params):
    uri = params.get("textDocument", {}).get("uri")
    match method:
        case "initialize":
            pulls = {"diagnosticProvider": {"interFileDependencies": False, "workspaceDiagnostics": False}}
            return {"capabilities": {} if "--push" in sys.argv else pulls}
        case "textDocument/didOpen" | "textDocument/didChange":
            documents[uri] = params.get("contentChanges", [params["textDocument"]])[0]["text"]
            if "--push" in sys.argv:
                send(
                    method="textDocument/publishDiagnostics", params={"uri": uri, "diagnostics": errors(uri)}
                )
        case "textDocument/didClose":
            del documents[uri]
        case "textDocument/diagnostic":
            send(method="exit")
            return {"kind": "full", "items": errors(uri)}
        case "textDocument/hover":
            return {"contents": f"{documents[uri]} {documents[uri][:25]}…"}
        case "textDocument/definition":
            return {"uri": Path(documents[uri].split()[1]).as_uri(), "range": next(ranges("x", "x"))}
        case "textDocument/references":
            return "nonsense"
        case "textDocument/rename":
            return rename(params["newName"])
    return None


while header := sys.stdin.buffer.readline():
    while sys.stdin.buffer.readline().strip():
        pass
    message = json.loads(sys.stdin.buffer.read(int(header.split()[1])))
    result = answer(message["method"], message.get("params") or {})
    if "id" in message:
        send(id=message["id"], result=result)
