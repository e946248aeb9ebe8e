"""Getting a model, with the hub's real client and a hub of the test's own. It needs the extra."""

import hashlib
import json
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from perdure.core import binaries, local_model
from perdure.core.errors import SetupError
from perdure.core.local_model import DEFAULT, FALLBACK, MODELS, current, prepare, weights

pytestmark = pytest.mark.live


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.asked.append(self.path)
        data = self.server.files.get(self.path.rpartition("/")[2])
        self.send_response(200 if data else self.server.otherwise)
        self.send_header("Content-Length", len(data or b""))
        if data:
            self.send_header("ETag", hashlib.sha1(data).hexdigest())
            self.send_header("X-Repo-Commit", MODELS[DEFAULT].revision)
        self.end_headers()
        return data or b""

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """It has the smallest model that the converter takes."""
    sizes = ("max_position_embeddings", "hidden_size", "shared_intermediate_size", "num_attention_heads")
    config = dict.fromkeys([*sizes, "num_key_value_heads"], 32) | {"vocab_size": 1}
    config |= dict.fromkeys(["num_hidden_layers", "num_local_experts"], 0) | {"layer_types": ["attention"]}
    config |= dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"], 0)
    config |= dict.fromkeys(["rope_theta", "rms_norm_eps", "logits_scaling"], 1.0)
    config |= {f"{name}_multiplier": 1.0 for name in ("attention", "embedding", "residual")}
    shapes = {"model.embed_tokens.weight": [1, 32], "model.norm.weight": [32]}
    index = json.dumps({name: {"shape": shape, "data_offsets": [0, 64]} for name, shape in shapes.items()})
    tokenizer = {"model": {"vocab": {"a": 0}, "merges": [["a", "a"]]}, "added_tokens": []}
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.asked, server.otherwise = [], 403
        server.files = {
            "config.json": json.dumps(config).encode(),
            "tokenizer.json": json.dumps(tokenizer).encode(),
            "chat_template.jinja": b"{{ messages }}",
            "model.safetensors": struct.pack("<Q", len(index)) + index.encode() + bytes(64),
        }
        threading.Thread(target=server.serve_forever).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        monkeypatch.setattr(binaries, "installed", lambda name: tmp_path / name)
        yield server
        server.shutdown()


def test_a_refused_default_gives_way_to_the_tiny_model_until_it_is_asked_for_by_name(hub):
    notes = []
    assert (prepare(None, notes.append), current()) == (FALLBACK, FALLBACK)
    assert f"refused {MODELS[DEFAULT].repository} (HTTP 403)" in notes[1]
    assert f"--model local/{DEFAULT}" in notes[-1]
    assert weights(FALLBACK).read_bytes().startswith(b"GGUF")
    hub.asked.clear()
    assert (prepare(None, print), hub.asked) == (FALLBACK, [])

    with pytest.raises(SetupError, match="refused"):
        prepare(DEFAULT, print)
    hub.files[MODELS[DEFAULT].file] = b"GGUF of the default"
    assert (prepare(DEFAULT, print), current()) == (DEFAULT, DEFAULT)
    assert weights(DEFAULT).read_bytes() == b"GGUF of the default"
    assert not list(weights(DEFAULT).parent.glob("*.parts"))


def test_a_failure_that_is_no_refusal_does_not_settle_for_the_tiny_model(hub):
    hub.otherwise = 400
    with pytest.raises(SetupError, match=f"Could not download {MODELS[DEFAULT].repository}"):
        prepare(None, print)
    assert current() == DEFAULT


def test_an_unknown_name_and_a_missing_extra_are_explained(hub, monkeypatch):
    with pytest.raises(SetupError, match=f"no local model '../other'. Use {DEFAULT} or {FALLBACK}"):
        prepare("../other", print)
    monkeypatch.setattr(local_model, "REQUIREMENTS", {"not_installed": "some-package"})
    with pytest.raises(SetupError, match=r"extra `local-model`.*pip install some-package"):
        prepare(None, print)
    assert hub.asked == []
