"""Plays Anthropic's, OpenAI's and Google's servers, as harshly as any report has them.

A refresh ends both old tokens. Using a spent refresh token, or revoking any token, ends the whole
login. Each request is logged to /srv/requests.
"""
import json
import ssl
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

from support.logins import claude_login, codex_login, made_up

ANSWER = "The mock answers."
HOSTS = ["api.anthropic.com", "platform.claude.com", "chatgpt.com", "auth.openai.com",
         "api.openai.com", "generativelanguage.googleapis.com", "oauth2.googleapis.com",
         "cloudcode-pa.googleapis.com"]

# Each token that was ever issued, and its login: {"access": ..., "refresh": ...} while it lives.
issued = {}


def issue(login, access, refresh):
    login.update(access=access, refresh=refresh)
    issued[access] = issued[refresh] = login


def anthropic_events():
    usage = {"input_tokens": 1, "output_tokens": 1}
    return [
        {"type": "message_start", "message": {"id": "msg_1", "type": "message", "content": [],
                                              "role": "assistant", "model": "m", "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0,
         "delta": {"type": "text_delta", "text": ANSWER}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
        {"type": "message_stop"}]


def openai_events():
    item = {"type": "message", "role": "assistant", "id": "msg_1",
            "content": [{"type": "output_text", "text": ANSWER}]}
    return [{"type": "response.created", "response": {"id": "resp_1"}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": "resp_1"}}]


def google_answer(text):
    reply = {"candidates": [{"content": {"role": "model", "parts": [{"text": text}]},
                             "finishReason": "STOP"}]}
    return {**reply, "response": reply}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        length = int(self.headers.get("Content-Length", 0))
        self.body = self.rfile.read(length).decode(errors="replace")
        self.token = (self.headers.get("x-api-key") or self.headers.get("x-goog-api-key")
                      or self.headers.get("Authorization", "").removeprefix("Bearer "))
        status, reply = self.answer(self.path.split("?")[0])
        with open("/srv/requests", "a") as log:
            log.write(json.dumps({"url": self.headers["Host"] + self.path, "token": self.token,
                                  "status": status, "body": self.body}) + "\n")
        self.send(status, reply)

    do_POST = do_HEAD = do_GET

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
        return self.serve(path)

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

    def serve(self, path):
        if path == "/v1/messages":
            return 200, anthropic_events()
        if path.endswith("/accounts/check"):
            return 200, {"accounts": [{"id": self.headers["ChatGPT-Account-Id"],
                                       "workspace_backend_origin": "https://chatgpt.com",
                                       "account_routing_override": "NO_CONSTRAINT"}]}
        if path.endswith("/responses"):
            return 200, openai_events()
        if path.endswith(":streamGenerateContent"):
            return 200, [google_answer(ANSWER)]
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

    def log_message(self, *_):
        pass


def main():
    contexts = {host: ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER) for host in HOSTS}
    for host, context in contexts.items():
        context.load_cert_chain(Path("/srv") / f"{host}.pem")
    front = contexts[HOSTS[0]]
    front.sni_callback = lambda peer, name, _: setattr(peer, "context", contexts.get(name, front))
    server = ThreadingHTTPServer(("", 443), Handler)
    server.socket = front.wrap_socket(server.socket, server_side=True,
                                      do_handshake_on_connect=False)
    print("listening", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
