"""The command, and who may call the server."""

import re
import socket
import subprocess
import sys
import threading

import pandas as pd
import pytest
import requests


@pytest.mark.slow
def test_what_was_acknowledged_survives_a_kill(trained, whole, serve, command, tmp_path):
    arguments = ["serve", trained.path, "--port", "0", "--store", tmp_path / "store"]
    process = subprocess.Popen(
        [sys.executable, "-m", "stforecast", *arguments], stdout=subprocess.PIPE, text=True
    )
    try:
        url, session = re.search(r"http://127.0.0.1:\d+", process.stdout.readline())[0], requests.Session()
        session.trust_env, acknowledged = False, 0
        assert "another server uses it" in command.refused(*arguments)
        assert "Cannot listen" in command.refused("serve", trained.path, "--port", url.rpartition(":")[2])
        with pytest.raises(requests.RequestException):
            for row in range(len(whole)):
                if row == 10:
                    threading.Timer(0.05, process.kill).start()
                session.post(f"{url}/readings", data=whole[row : row + 1].to_csv()).raise_for_status()
                acknowledged += 1
    finally:
        process.kill()
        process.communicate()
    stored = pd.DataFrame(serve().json("/readings"))["value"]
    assert acknowledged >= 10 and len(stored) in (11 * acknowledged, 11 * (acknowledged + 1))
    assert list(stored) == pytest.approx(list(whole.stack()[: len(stored)]))


def test_mistakes_in_the_command(command, trained, serve, tmp_path, request, monkeypatch):
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: pytest.fail("it started"))
    start = "serve", trained.path, "--port", 0, "--store", tmp_path
    assert "--keep" in command.refused(*start, "--keep", "long")
    assert "without inputs known ahead" in command.refused(*start, "--known", "rain.csv")
    other = request.config.rootpath / "tests/format-1/run"
    assert "another interval" in command.refused("serve", other, *start[2:])
    (tmp_path / "store.sqlite").write_text("my notes, which are no database")
    assert "not a database" in command.refused(*start)

    monkeypatch.setattr("stforecast.serving.server._listen", lambda *_: pytest.fail("it went on to listen"))
    assert "needs a token" in command.refused(*start, "--host", "0.0.0.0")
    assert "easy to guess" in command.refused(*start, "--token", "abc")
    monkeypatch.setattr("stforecast.cli.serve.find_spec", lambda _: None)
    assert ".[serve]" in command.refused(*start)


def test_a_token_guards_every_route_but_liveness(serve):
    server = serve(token="correct horse")
    assert server.json("/healthz") == {"status": "ok"}
    pages = "/", "/dashboard/main.js", "/dashboard/snapshot"
    for route in (
        *pages,
        "/run",
        "/feed",
        "/forecast",
        "/outlook",
        "/readings",
        "/sensors",
        "/accuracy",
        "/metrics",
    ):
        assert server.get(route).status_code == 401
    for route in "/readings", "/known":
        assert server.post(route, json=[], headers={"Authorization": "Bearer wrong é"}).status_code == 401
    assert server.get("/run", auth=("correct horse", "wrong")).status_code == 401
    assert server.get("/run", auth=("anyone", "correct horse")).ok
    assert server.post("/readings", json=[], headers={"Authorization": "Bearer correct horse"}).ok


def test_without_a_token_other_sites_are_refused(serve):
    server = serve()
    assert server.get("/run", headers={"Host": "elsewhere.invalid"}).status_code == 403
    assert (
        server.post("/readings", json=[], headers={"Origin": "https://elsewhere.invalid"}).status_code == 403
    )
    assert server.post("/readings", json=[], headers={"Origin": server.url}).ok
    assert all(server.get("/run", headers={"Host": host}).ok for host in ("localhost:8000", "[::1]:8000"))


def test_a_proxied_request_needs_a_token(serve):
    plain, guarded = serve(), serve(store="other", token="correct horse")
    guarded.auth = "anyone", "correct horse"
    for name in "Forwarded", "X-Forwarded-For", "X-Forwarded-Proto", "X-Real-IP", "Via":
        for answer in (plain.get("/run", headers={name: "x"}), plain.post("/readings", headers={name: "x"})):
            assert answer.status_code == 403 and "STFORECAST_TOKEN" in answer.json()["detail"]
        assert guarded.get("/run", headers={name: "x"}).ok and plain.get("/healthz", headers={name: "x"}).ok
    with socket.create_connection(("127.0.0.1", int(plain.url.rpartition(":")[2])), timeout=60) as proxy:
        proxy.sendall(b"GET /run HTTP/1.0\r\nHost: 127.0.0.1:8000\r\n\r\n")  # as older nginx does by default
        assert b" 403 " in proxy.recv(100)
