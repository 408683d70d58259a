"""scripts/fetch-model, against a mirror on the loopback address."""

import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest


class Mirror(BaseHTTPRequestHandler):
    """Answers with the path that was asked for."""

    def do_GET(self):
        self.server.requests += 1
        self.send_response(self.server.status)
        self.send_header("Content-Length", len(self.path) + self.server.missing_bytes)
        self.end_headers()
        self.wfile.write(self.path.encode())


@pytest.fixture
def mirror():
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.requests, server.status, server.missing_bytes = 0, 200, 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def fetch(fetch_model, mirror, tmp_path):
    environment = {
        **os.environ,
        "XDG_CACHE_HOME": str(tmp_path),
        "HF_ENDPOINT": f"http://127.0.0.1:{mirror.server_port}",
        "no_proxy": "127.0.0.1",
    }
    return lambda: subprocess.run(
        [fetch_model], env=environment, capture_output=True, text=True, check=False
    )


def test_files_are_downloaded_once(fetch, mirror, tmp_path):
    folder = tmp_path / "kilnn" / "resnet18"
    assert fetch().stdout == fetch().stdout == f"{folder}\n"
    assert mirror.requests == len(list(folder.iterdir())) == 3
    assert (folder / "model.safetensors").read_text().startswith("/timm/resnet18.a1_in1k/")


@pytest.mark.parametrize(("status", "missing_bytes"), [(404, 0), (200, 100)])
def test_a_failed_download_leaves_nothing(fetch, mirror, tmp_path, status, missing_bytes):
    mirror.status, mirror.missing_bytes = status, missing_bytes
    result = fetch()
    assert result.returncode == 1
    assert "could not download" in result.stderr
    assert not list((tmp_path / "kilnn" / "resnet18").iterdir())
