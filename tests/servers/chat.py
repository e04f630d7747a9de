"""Servers that stand in for a chat service and for a mail server, and keep what they take."""

import email
import email.policy
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import StreamRequestHandler

from tests.servers.alerts import ServerInThread


class ChatServer(ServerInThread):
    """It answers as Slack does, which suits the other services too. It refuses a body that has `refuses` in it."""

    def __init__(self, status=200, certificate=None):
        super().__init__(("127.0.0.1", 0), _ChatHandler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.status = status
        self.refuses = None
        self.reply = b"ok"
        self.bodies = []
        self.paths = []
        self.may_answer = threading.Event()
        self.may_answer.set()
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)

    def __exit__(self, *_):
        self.may_answer.set()
        super().__exit__()


class _ChatHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        server.may_answer.wait()
        status = 400 if server.refuses and server.refuses in body else server.status
        if status == 200:
            server.bodies.append(json.loads(body))
            server.paths.append(self.path)
        self.send_response(status)
        self.send_header("Content-Length", str(len(server.reply)))
        self.end_headers()
        self.wfile.write(server.reply)

    def log_message(self, *_):
        pass


class MailServer(ServerInThread):
    """It speaks just enough SMTP, and refuses the recipients in `unknown`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _MailHandler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.mails = []
        self.unknown = []


class _MailHandler(StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            verb = line[:4].upper()
            answer = b"250 ok"
            if verb == b"RCPT" and any(each.encode() in line for each in self.server.unknown):
                answer = b"550 no such user"
            elif verb == b"DATA":
                self.wfile.write(b"354 go on\r\n")
                content = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.mails.append(email.message_from_bytes(content, policy=email.policy.default))
            elif verb == b"QUIT":
                answer = b"221 bye"
            self.wfile.write(answer + b"\r\n")
