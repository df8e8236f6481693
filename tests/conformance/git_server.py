"""A git repository behind HTTPS on loopback, since Pulumi takes no file:// address."""

import subprocess
from contextlib import contextmanager
from http.server import ThreadingHTTPServer

from sandbox.web import QuietHandler, serving, use_tls


@contextmanager
def served(repository, authority_file):
    """Yields its URL. A client must trust the certificate in `authority_file`.

    The port is 443: any other would be in the name of the plugin's folder, after a colon, and
    Python makes no virtual environment there.
    """

    class Handler(QuietHandler):
        def do_GET(self):
            self.answer("advertisement", b"001e# service=git-upload-pack\n0000", "--advertise-refs")

        def do_POST(self):
            self.answer("result", b"")

        def answer(self, kind, opening, *flags):
            asked = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            command = ["git", "upload-pack", "--stateless-rpc", *flags, repository]
            self.send_response(200)
            self.send_header("Content-Type", f"application/x-git-upload-pack-{kind}")
            self.end_headers()
            self.wfile.write(opening + subprocess.check_output(command, input=asked))

    server = ThreadingHTTPServer(("127.0.0.1", 443), Handler)
    authority_file.write_bytes(use_tls(server))
    with serving(server):
        yield "https://127.0.0.1/team/pulumi-ray.git"
