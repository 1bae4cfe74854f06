"""Connections that are dropped at every stage, while policy and secret change under them."""

import concurrent.futures
import contextlib
import http.client
import random
import time

import h2.exceptions
from rig import Http2, ask, policy

HOSTS = ("api.test", "other.test", "pinned.test")
BROKEN = (OSError, http.client.HTTPException, h2.exceptions.H2Error, AssertionError)
OPENINGS = (
    b"",
    b"GET / HT",
    b"GET /large HTTP/1.1\r\nHost: HOST\r\n\r\n" * 3,
    b"GET /cut HTTP/1.1\r\nHost: HOST\r\n\r\n",
    b"POST / HTTP/1.1\r\nHost: HOST\r\nContent-Length: 99\r\n\r\npart",
    b"GET /socket HTTP/1.1\r\nHost: HOST\r\nConnection: upgrade\r\nUpgrade: websocket\r\n"
    b"Sec-WebSocket-Key: a\r\n\r\nearly",
    b"\x16\3\1\0\5\1\0\0\1\0",
    b"\0binary",
)


def churn(guest, seed):
    choose = random.Random(seed)
    for _ in range(25):
        host = choose.choice(HOSTS)
        with contextlib.suppress(*BROKEN):
            if choose.random() < 0.3:
                client = Http2(guest, host)
                streams = [client.open(choose.choice(("/", "/large", "/cut"))) for _ in range(4)]
                client.connection.reset_stream(streams[1])
                client.wait(streams[0], until=lambda answer: answer.headers)
                connection = client.socket
            else:
                port = choose.choice((80, 443, 8443, 7))
                alpn = choose.choice((None, ["http/1.1"]))
                is_tls = port in (443, 8443)
                connection = (
                    guest.tls(host, port, alpn=alpn) if is_tls else guest.connect(host, port)
                )
                connection.sendall(choose.choice(OPENINGS).replace(b"HOST", host.encode()))
            time.sleep(choose.choice((0, 0, 0.002, 0.02, 0.12)))
            connection.close()


def test_the_gateway_outlives_churn(new_guest, internet, secret):
    def cut(origin):
        origin.begin(200, {"Content-Length": 99})
        origin.close_connection = True

    internet.routes |= {"/large": lambda origin: origin.reply(bytes(400_000)), "/cut": cut}
    shared = {"credentials": [secret.at("api.test")]}
    documents = [
        policy("*.test", "*.test:7", "*.test:8443", **shared),
        policy({"host": "*.test", "paths": ["/large"]}, **shared),
        policy("10.77.0.0/24", "api.test", **shared),
        policy("*.test", tls_interception_exemptions=["pinned.test"], **shared),
    ]
    guest = new_guest(documents[0])
    assert guest.https("api.test").status == 200
    gateway = guest.gateway_pid

    with concurrent.futures.ThreadPoolExecutor() as pool:
        workers = [pool.submit(churn, guest, seed) for seed in range(6)]
        turn = 0
        while concurrent.futures.wait(workers, timeout=0.05).not_done:
            turn += 1
            guest.set_policy(documents[turn % len(documents)])
            secret.set(f"dummy-value-{turn}")
        for worker in workers:
            worker.result()

    guest.set_policy(documents[0])
    assert ask(guest.tls("api.test"), "api.test", "/last").status == 200
    last = next(seen for seen in internet.requests if seen.target == "/last")
    assert last.values("authorization") == [f"Bearer {secret.value}"]
    assert guest.gateway_pid == gateway, guest.server.log
