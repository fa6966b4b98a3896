"""Plays Anthropic's, OpenAI's and Google's servers, as harshly as any report has them.

A refresh ends both old tokens. Using a spent refresh token, or revoking any token, ends the whole
login. A prompt with RUN(NAME) in it makes the model run `sh NAME` with its shell tool, and one
with USE_MCP makes it work through the tools of `sandbox mcp`. Each request is logged
to /srv/vendor-requests.
"""
import json
import re
import subprocess
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl

from support.logins import claude_login, codex_login, made_up

ANSWER = "The mock answers."
HOSTS = ["api.anthropic.com", "platform.claude.com", "chatgpt.com", "auth.openai.com",
         "api.openai.com", "generativelanguage.googleapis.com", "oauth2.googleapis.com",
         "cloudcode-pa.googleapis.com", "www.googleapis.com", "mcp-proxy.anthropic.com",
         "github.com"]
CALL_ID = "call_of_the_mock"
UNZSTD = "process.stdout.write(zlib.zstdDecompressSync(fs.readFileSync(0)))"

# Each token that was ever issued, and its login: {"access": ..., "refresh": ...} while it lives.
issued = {}


def issue(login, access, refresh):
    login.update(access=access, refresh=refresh)
    issued[access] = issued[refresh] = login


def next_mcp_call(body):
    """(id, tool, arguments), by how many results have come; None after the last."""
    box = re.search(r"sandbox scratch diff ([0-9a-f]{8})", body)
    at = {"id": box and box[1]}
    steps = [("create", {}), ("write_file", {**at, "path": "sum.sh", "content": "expr 40 + 2\n"}),
             ("run", {**at, "command": "sh sum.sh | tee answer"}), ("diff", at)]
    return next(((f"{CALL_ID}_{n}", *step) for n, step in enumerate(steps)
                 if "USE_MCP" in body and f"{CALL_ID}_{n}" not in body), None)


def anthropic_events(command, call=None):
    usage = {"input_tokens": 1, "output_tokens": 1}
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": ANSWER}
    if command:
        block = {"type": "tool_use", "id": CALL_ID, "name": "Bash", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": command})}
    if call:
        block = {"type": "tool_use", "id": call[0], "name": f"mcp__sandbox__{call[1]}", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[2])}
    return [
        {"type": "message_start", "message": {"id": "msg_1", "type": "message", "content": [],
                                              "role": "assistant", "model": "m", "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "usage": usage,
         "delta": {"stop_reason": "tool_use" if command or call else "end_turn"}},
        {"type": "message_stop"}]


def openai_events(command, call=None):
    item = {"type": "message", "role": "assistant", "id": "msg_1",
            "content": [{"type": "output_text", "text": ANSWER}]}
    if command:
        item = {"type": "function_call", "call_id": CALL_ID, "name": "exec_command",
                "arguments": json.dumps({"cmd": command, "yield_time_ms": 30000})}
    if call:
        item = {"type": "function_call", "call_id": call[0], "namespace": "mcp__sandbox",
                "name": call[1], "arguments": json.dumps(call[2])}
    return [{"type": "response.created", "response": {"id": "resp_1"}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": "resp_1"}}]


def google_answer(text, command=None):
    call = {"id": CALL_ID, "name": "run_shell_command", "args": {"command": command}}
    part = {"functionCall": call} if command else {"text": text}
    reply = {"candidates": [{"content": {"role": "model", "parts": [part]},
                             "finishReason": "STOP"}]}
    return {**reply, "response": reply}


class Handler(BaseHTTPRequestHandler):
    def serve_vendor(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "zstd":
            body = subprocess.check_output(["node", "-e", UNZSTD], input=body)
        self.body = body.decode(errors="replace")
        self.token = (self.headers.get("x-api-key") or self.headers.get("x-goog-api-key")
                      or self.headers.get("Authorization", "").removeprefix("Bearer "))
        status, reply = self.answer(self.path.split("?")[0])
        with open("/srv/vendor-requests", "a") as log:
            log.write(json.dumps({"url": self.headers["Host"] + self.path, "token": self.token,
                                  "status": status, "body": self.body}) + "\n")
        self.send(status, reply)

    def script(self):
        """What the prompt asks to have run, until the tool's result has come."""
        asked = re.search(r"RUN\(([\w./-]+)\)", self.body)
        return f"sh {asked[1]}" if asked and CALL_ID not in self.body else None

    def fields(self):
        return json.loads(self.body) if self.body[:1] == "{" else dict(parse_qsl(self.body))

    def answer(self, path):
        if path == "/issue":
            issue({}, self.fields()["access"], self.fields().get("refresh") or made_up())
            return 200, {}
        if path.endswith("/revoke"):
            issued.get(self.fields()["token"], {}).clear()
            return 200, {}
        if path.endswith("/oauth/token"):
            return self.refresh(self.fields()["refresh_token"])
        if path.endswith("/hello"):
            return 200, {}
        if self.headers.get("Upgrade"):
            return 426, {}
        if issued.get(self.token, {}).get("access") != self.token:
            return 401, {"type": "error", "error": {
                "type": "authentication_error", "code": 401, "message": "Invalid bearer token"}}
        return self.answer_logged_in(path)

    def refresh(self, token):
        login = issued.get(token, {})
        if login.get("refresh") != token:
            login.clear()
            return 400, {"error": "invalid_grant"}
        if "openai" in self.headers["Host"]:
            reply = codex_login()["tokens"]
        else:
            oauth = claude_login()["claudeAiOauth"]
            reply = {"access_token": oauth["accessToken"], "refresh_token": oauth["refreshToken"],
                     "expires_in": 8 * 3600, "scope": " ".join(oauth["scopes"])}
        issue(login, reply["access_token"], reply["refresh_token"])
        return 200, reply

    def answer_logged_in(self, path):
        if path == "/v1/messages":
            return 200, anthropic_events(self.script(), next_mcp_call(self.body))
        if path.endswith("/accounts/check"):
            return 200, {"accounts": [{"id": self.headers["ChatGPT-Account-Id"],
                                       "workspace_backend_origin": "https://chatgpt.com",
                                       "account_routing_override": "NO_CONSTRAINT"}]}
        if path.endswith("/responses"):
            return 200, openai_events(self.script(), next_mcp_call(self.body))
        if path.endswith(":streamGenerateContent"):
            return 200, [google_answer(ANSWER, self.script())]
        if path.endswith(":generateContent"):  # gemini asks which model to use
            return 200, google_answer('{"complexity_reasoning": "", "complexity_score": 1}')
        if path.endswith(":loadCodeAssist"):
            return 200, {"currentTier": {"id": "standard-tier"}, "cloudaicompanionProject": "p"}
        return (200, {"scope": "cloud", "expires_in": 3600}) if path == "/tokeninfo" else (404, {})

    def send(self, status, reply):
        is_stream = isinstance(reply, list)
        text = json.dumps(reply) if not is_stream else "".join(
            (f"event: {event['type']}\n" if "type" in event else "")
            + f"data: {json.dumps(event)}\n\n" for event in reply)
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(text.encode())
