"""Serves the pods a Git repository and a chart repository over HTTPS, with a proxy in front of both."""

import io
import json
import os
import ssl
import subprocess
import tarfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

ADDRESS = "10.88.0.1"
PROXY_PORT = 3128
# No DNS server knows this name, so it can be reached only through the proxy.
PROXIED_HOST = "downloads.test"
REPOSITORY_URL = f"https://{ADDRESS}/repository"


class Servers:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.authority = make_certificates(folder)
        self.files: dict[str, bytes] = {}
        self.held_clients: list[str] = []
        self.may_fetch = threading.Event()
        self.may_fetch.set()
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(folder / "server.crt", folder / "server.key")
        (folder / "repository").mkdir()
        self.git("init", "--initial-branch=main")

        direct = ThreadingHTTPServer((ADDRESS, 443), lambda *request: Handler(self, *request))
        direct.socket = self.tls.wrap_socket(direct.socket, server_side=True, do_handshake_on_connect=False)
        proxy = ThreadingHTTPServer((ADDRESS, PROXY_PORT), lambda *request: Handler(self, *request))
        for server in direct, proxy:
            threading.Thread(target=server.serve_forever, daemon=True).start()

    def commit(self, files: dict[str, str]) -> None:
        for name, text in files.items():
            path = self.folder / "repository" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        self.git("add", ".")
        self.git("-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message=Change")

    def publish_chart(self, name: str, template: str) -> None:
        chart = {"apiVersion": "v2", "name": name, "version": "1.0.0"}
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w:gz") as tar:
            for path, text in {"Chart.yaml": json.dumps(chart), "templates/object.yaml": template}.items():
                member = tarfile.TarInfo(f"{name}/{path}")
                member.size = len(text)
                tar.addfile(member, io.BytesIO(text.encode()))
        index = {"apiVersion": "v1", "entries": {name: [{**chart, "urls": [f"{name}.tgz"]}]}}
        self.files = {f"/charts/{name}.tgz": archive.getvalue(), "/charts/index.yaml": json.dumps(index).encode()}

    @contextmanager
    def holding_fetches(self) -> Iterator[list[str]]:
        """Keeps every `git fetch` waiting, and gives a list that fills with the addresses of those that wait."""
        self.held_clients = []
        self.may_fetch.clear()
        try:
            yield self.held_clients
        finally:
            self.may_fetch.set()

    def git(self, *arguments: str) -> None:
        subprocess.run(["git", *arguments], cwd=self.folder / "repository", check=True, stdout=subprocess.DEVNULL)


class Handler(BaseHTTPRequestHandler):
    def __init__(self, servers: Servers, *request: Any) -> None:
        self.servers = servers
        super().__init__(*request)

    def do_CONNECT(self) -> None:
        if self.path != f"{PROXIED_HOST}:443":
            return self.send_error(403)
        self.send_response(200)
        self.end_headers()
        with self.servers.tls.wrap_socket(self.connection.dup(), server_side=True) as tunnel:
            Handler(self.servers, tunnel, self.client_address, self.server)

    def do_GET(self) -> None:
        if self.path in self.servers.files:
            self.answer(200, {}, self.servers.files[self.path])
        else:
            self.serve_git(b"")

    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["Content-Length"]))
        self.servers.held_clients.append(self.client_address[0])
        self.servers.may_fetch.wait()
        self.serve_git(request)

    def serve_git(self, request: bytes) -> None:
        path, _, query = self.path.partition("?")
        environment = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.servers.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        output = subprocess.run(["git", "http-backend"], input=request, env=environment, capture_output=True).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self.answer(int(headers.pop("Status", "200")[:3]), headers, body)

    def answer(self, status: int, headers: dict[str, str], body: bytes) -> None:
        self.send_response(status)
        for name, value in {**headers, "Content-Length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def make_certificates(folder: Path) -> Path:
    """Writes server.crt and server.key, and returns the certificate of the authority that has signed them."""
    new = ["openssl", "req", "-x509", "-config", "/dev/null", "-newkey", "rsa:2048", "-noenc", "-days", "2"]
    authority = ["-subj", "/CN=authority", "-addext", "basicConstraints=critical,CA:TRUE"]
    server = ["-subj", "/CN=server", "-addext", f"subjectAltName=IP:{ADDRESS},DNS:{PROXIED_HOST}"]
    server += ["-CA", "authority.crt", "-CAkey", "authority.key"]
    for name, flags in ("authority", authority), ("server", server):
        files = ["-keyout", f"{name}.key", "-out", f"{name}.crt"]
        subprocess.run([*new, *flags, *files], cwd=folder, check=True, capture_output=True)
    return folder / "authority.crt"
