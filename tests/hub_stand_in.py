"""A loopback stand-in for the Hugging Face Hub, which the real client talks to."""

import base64
import http.server
import json
import re
import threading


class Hub(http.server.ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reset()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reset(self):
        self.repos = {}  # id -> {"private": bool, "files": {name: bytes}, "commits": int}
        self.received = b""
        self.fetched = []
        self.commit_failure = None  # an HTTP status, or "drop"
        self.refusal = None  # the answer to every request: an HTTP status with its X-Error-Code, or "drop"


class Handler(http.server.BaseHTTPRequestHandler):
    def reply(self, status, body=None, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body or {}).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def refuse(self):
        if self.server.refusal != "drop":
            status, code = self.server.refusal
            self.reply(status, X_Error_Code=code)

    def do_POST(self):
        hub, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        hub.received += body
        if hub.refusal:
            return self.refuse()
        if self.path == "/api/repos/create":
            asked = json.loads(body)
            repo = f"{asked['organization']}/{asked['name']}"
            status = 409 if repo in hub.repos else 200
            private = asked.get("visibility") == "private" or bool(asked.get("private"))
            hub.repos.setdefault(repo, {"private": private, "files": {}, "commits": 0})
            return self.reply(status, {"url": f"{hub.url}/{repo}"})
        if "/preupload/" in self.path:
            files = [
                {"path": file["path"], "uploadMode": "regular", "shouldIgnore": False}
                for file in json.loads(body)["files"]
            ]
            return self.reply(200, {"files": files})
        if match := re.fullmatch("/api/models/(.+)/commit/main", self.path):
            if hub.commit_failure:
                return hub.commit_failure == "drop" or self.reply(hub.commit_failure)
            repo = hub.repos[match[1]]
            header, *lines = map(json.loads, body.splitlines())
            repo["parent"] = header["value"].get("parentCommit")
            added = [line["value"] for line in lines if line["key"] == "file"]
            repo["files"] |= {file["path"]: base64.b64decode(file["content"]) for file in added}
            repo["commits"] += 1
            return self.reply(200, {"commitUrl": f"{hub.url}/{match[1]}/commit/{'a' * 40}", "commitOid": "a" * 40})
        return self.reply(200 if self.path == "/api/validate-yaml" else 404)

    def do_GET(self):
        self.server.fetched.append(self.path)
        if self.server.refusal:
            return self.refuse()
        path, repos = self.path.partition("?")[0], self.server.repos
        if (repo := path.removeprefix("/api/models/")) in repos:
            return self.reply(200, {"id": repo, "private": repos[repo]["private"], "sha": "a" * 40})
        match = re.fullmatch("/(.+)/resolve/[^/]+/(.+)", path)
        content = match and repos.get(match[1], {}).get("files", {}).get(match[2])
        if not content:
            return self.reply(404, X_Error_Code="EntryNotFound", X_Repo_Commit="a" * 40)
        return self.reply(200, content, ETag=f'"{abs(hash(content))}"', X_Repo_Commit="a" * 40)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass
