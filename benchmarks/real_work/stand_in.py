"""A Go module proxy and a sparse cargo index on loopback, for a machine that reaches neither registry.

Each has one package, with the name of the real one and only the function that the project calls.
"""

import hashlib
import io
import json
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

MODULE = "github.com/dustin/go-humanize"
GO_MOD = f"module {MODULE}\n"
GO_SOURCE = """package humanize

import "fmt"

func Comma(n int64) string {
	if n < 1000 {
		return fmt.Sprint(n)
	}
	return fmt.Sprintf("%s,%03d", Comma(n/1000), n%1000)
}
"""
CRATE = {
    "Cargo.toml": '[package]\nname = "itoa"\nversion = "1.0.0"\nedition = "2021"\n',
    "src/lib.rs": """pub struct Buffer(String);

impl Buffer {
    pub fn new() -> Self { Self(String::new()) }
    pub fn format(&mut self, n: u64) -> &str { self.0 = n.to_string(); &self.0 }
}
""",
}


class StandIn(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.requests = f"http://127.0.0.1:{self.server_port}", list[str]()
        self.pages = _go_pages() | _cargo_pages(self.url)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def variables(self, language: str, folder: Path) -> dict[str, str]:
        """The settings of a user who has a mirror."""
        if language == "go":
            return {"GOPROXY": f"{self.url}/go", "GOSUMDB": "off"}
        (home := folder / "cargo").mkdir()
        (home / "config.toml").write_text(
            f'[source]\ncrates-io.replace-with = "mirror"\nmirror.registry = "sparse+{self.url}/index/"\n'
        )
        return {"CARGO_HOME": str(home)}


class _Handler(BaseHTTPRequestHandler):
    server: StandIn

    def do_GET(self) -> None:
        self.server.requests.append(self.path)
        page = self.server.pages.get(self.path)
        self.send_response(404 if page is None else 200)
        self.send_header("Content-Length", str(len(page or b"")))
        self.end_headers()
        self.wfile.write(page or b"")

    def log_message(self, format: str, *args: object) -> None:
        pass


def _go_pages() -> dict[str, bytes]:
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr(f"{MODULE}@v1.0.1/go.mod", GO_MOD)
        archive.writestr(f"{MODULE}@v1.0.1/comma.go", GO_SOURCE)
    pages = {"info": b'{"Version": "v1.0.1"}', "mod": GO_MOD.encode(), "zip": packed.getvalue()}
    return {f"/go/{MODULE}/@v/v1.0.1.{kind}": page for kind, page in pages.items()}


def _cargo_pages(url: str) -> dict[str, bytes]:
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, text in CRATE.items():
            entry = tarfile.TarInfo(f"itoa-1.0.0/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    digest = hashlib.sha256(packed.getvalue()).hexdigest()
    release = {"name": "itoa", "vers": "1.0.0", "deps": [], "cksum": digest, "features": {}}
    return {
        "/index/config.json": json.dumps({"dl": f"{url}/crates"}).encode(),
        "/index/it/oa/itoa": json.dumps(release).encode(),
        "/crates/itoa/1.0.0/download": packed.getvalue(),
    }
