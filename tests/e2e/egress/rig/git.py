"""A git repository over HTTP, at /repository, that demands a token."""

import email
import os
import subprocess


def serve_git(internet, folder, authorization):
    subprocess.run(["git", "init", "-q", "--bare", folder / "repository"], check=True)

    def serve(origin):
        body = origin.read_body()
        if origin.headers["Authorization"] != authorization:
            return origin.reply(b"", 401)
        path, _, query = origin.path.partition("?")
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "agent",
            "REQUEST_METHOD": origin.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": origin.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": origin.headers.get("Content-Encoding", ""),
        }
        output = subprocess.check_output(["git", "http-backend"], input=body, env=variables)
        head, _, content = output.partition(b"\r\n\r\n")
        origin.reply(content, headers=email.message_from_bytes(head).items())

    for path in ("info/refs", "git-upload-pack", "git-receive-pack"):
        internet.routes[f"/repository/{path}"] = serve
