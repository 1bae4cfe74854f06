"""An HTTP/2 client that sends whatever it is told to."""

import ssl
from dataclasses import dataclass, field

import h2.config
import h2.connection
import h2.events


@dataclass
class Answer:
    headers: dict = field(default_factory=dict)
    body: bytes = b""
    ended: bool = False
    was_reset: bool = False

    @property
    def status(self):
        return int(self.headers.get(":status", 0))


class Http2:
    def __init__(self, guest, host, port=443):
        self.host = host
        self.socket = guest.tls(host, port, alpn=["h2"])
        assert self.socket.selected_alpn_protocol() == "h2"
        config = h2.config.H2Configuration(
            header_encoding="utf-8",
            validate_outbound_headers=False,
            normalize_outbound_headers=False,
        )
        self.connection = h2.connection.H2Connection(config)
        self.connection.initiate_connection()
        self.answers = {}
        self.is_closed = False

    def open(self, path="/", method="GET", authority=None, headers=(), end=True):
        stream = self.connection.get_next_available_stream_id()
        head = [(":method", method), (":scheme", "https"), (":path", path)]
        head += [(":authority", authority or self.host), *headers]
        self.connection.send_headers(stream, head, end_stream=end)
        self.answers[stream] = Answer()
        return stream

    def _receive(self):
        try:
            self.socket.sendall(self.connection.data_to_send())
            data = self.socket.recv(65536)
        except (ConnectionError, ssl.SSLError):
            data = b""
        self.is_closed |= not data
        for event in self.connection.receive_data(data):
            answer = self.answers.get(getattr(event, "stream_id", None))
            if isinstance(event, h2.events.ResponseReceived):
                answer.headers = dict(event.headers)
            elif isinstance(event, h2.events.DataReceived):
                answer.body += event.data
                self.connection.acknowledge_received_data(len(event.data), event.stream_id)
            elif isinstance(event, h2.events.StreamEnded):
                answer.ended = True
            elif isinstance(event, h2.events.StreamReset):
                answer.was_reset = not answer.ended
            elif isinstance(event, h2.events.ConnectionTerminated):
                self.is_closed = True

    def wait(self, stream, until=lambda answer: False):
        answer = self.answers[stream]
        while not (answer.ended or answer.was_reset or self.is_closed or until(answer)):
            self._receive()
        return answer

    def ask(self, *arguments, **options):
        return self.wait(self.open(*arguments, **options))
