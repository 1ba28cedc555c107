"""The command and its guards, on a server that each test starts on a free port of loopback."""

import base64
import gc
import hashlib
import http.client
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import whyfit as wf
from whyfit._cli.app import app
from whyfit._cli.console import ShownNotes
from whyfit._cli.flags import Flags
from whyfit._cli.serving import service_for
from whyfit._table.files import grid

httpx = pytest.importorskip("httpx")
pytest.importorskip("starlette")
pytest.importorskip("uvicorn")
from starlette.testclient import TestClient  # noqa: E402

from whyfit._server.application import application  # noqa: E402
from whyfit._server.guard import MOST_BYTES  # noqa: E402
from whyfit._server.listening import running  # noqa: E402

TOKEN = "a-token-for-the-tests"
BEARER = {"authorization": f"Bearer {TOKEN}"}
BODY = {"rows": [{"size": 1.5, "town": "Ayr"}]}

rng = np.random.default_rng(0)
X = pd.DataFrame({"size": rng.normal(size=120).round(2), "town": rng.choice(["Ayr", "Ely"], 120)})
SOLD = (X["size"] + rng.normal(size=120) > 0).astype(int)
TABLE = X.assign(ref=[f"R{n}" for n in range(120)], sold=SOLD)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flats")
    TABLE.to_csv(folder / "flats.csv", index=False)
    wf.fit_linear(X, SOLD).save(folder / "model.json")
    return folder


@pytest.fixture(scope="module")
def service(folder):
    flags = Flags(folder / "flats.csv", model=folder / "model.json", id=["ref"])
    return service_for(flags, ShownNotes(quiet=True))


@pytest.fixture(scope="module")
def address(service):
    with running(service, TOKEN) as address:
        yield address


def client_of(address):
    return httpx.Client(base_url=address, trust_env=False, verify=False, timeout=60)


@pytest.fixture
def client(address):
    with client_of(address) as client:
        yield client


@pytest.mark.parametrize(
    "path", ["/", "/report", "/api/openapi.json", "/api/explain", "/static/x.css", "/health/", "/x"]
)
def test_everything_but_the_health_check_needs_the_token(client, path):
    assert client.get("/health").json() == {"status": "ok"}
    for headers in ({}, {"authorization": "Bearer"}, {"authorization": b"Bearer \xe9"}):
        for method in ("GET", "POST"):
            assert client.request(method, path, headers=headers).status_code == 401
    assert client.get(path, params={"token": TOKEN[:-1] + "é"}).status_code == 401
    assert client.post(path, params={"token": TOKEN}).status_code == 401


def test_a_link_on_another_site_opens_a_page_first(service):
    client = TestClient(application(service, "a+b"), "http://127.0.0.1")
    response = client.get("/?token=a+b", headers={"sec-fetch-site": "cross-site"})
    assert (response.status_code, response.headers["refresh"]) == (200, "0; url=/")
    assert client.get("/api/openapi.json").status_code == 200


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_behind_tls_the_cookie_is_secure(client, scheme):
    response = client.get("/", params={"token": TOKEN}, headers={"x-forwarded-proto": scheme})
    assert ("Secure" in response.headers["set-cookie"]) == (scheme == "https")


def test_the_link_trades_the_token_for_a_cookie_of_that_port(client, address):
    response = client.get("/row", params={"id": "a&b", "token": TOKEN})
    assert (response.status_code, response.headers["location"]) == (303, "/row?id=a%26b")
    cookie = response.headers["set-cookie"]
    assert cookie.startswith(f"whyfit-{httpx.URL(address).port}=")
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie and TOKEN not in cookie
    assert client.get("/api/openapi.json").status_code == 200
    assert client.get("/nowhere").status_code == 404
    (value,) = client.cookies.values()
    assert client.get("/", headers={"authorization": f"Bearer {value}"}).status_code == 401


@pytest.mark.parametrize(
    ("path", "kept"), [("//a.test/", "/a.test/"), ("/%5Ca.test", "/%5Ca.test")]
)
def test_the_link_leads_to_no_other_host(client, address, path, kept):
    assert client.get(f"{address}{path}?token={TOKEN}").headers["location"] == kept


@pytest.mark.parametrize(
    ("names", "host", "status"),
    [
        ([], "LOCALHOST:9", 200),
        ([], "[::1]:9", 200),
        ([], "localhost.a.test", 400),
        ([], "localhost@a.test", 400),
        ([], "192.0.2.1", 400),
        (["0.0.0.0"], "192.0.2.1", 200),
        (["0.0.0.0"], "a.test", 400),
        (["A.test"], "a.test:9", 200),
    ],
)
def test_the_host_header_must_name_the_server(service, names, host, status):
    client = TestClient(application(service, TOKEN, names), headers=BEARER | {"host": host})
    assert client.get("/health").status_code == status
    assert client.post("/api/explain", json=BODY).status_code == status


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"sec-fetch-site": "same-origin", "origin": "null"}, 200),
        ({"origin": "OWN"}, 200),
        ({"sec-fetch-site": "same-site", "origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
        ({}, 403),
    ],
)
def test_a_cookie_posts_only_from_the_apps_own_pages(client, address, headers, status):
    client.get("/", params={"token": TOKEN})
    headers = {name: text.replace("OWN", address) for name, text in headers.items()}
    assert client.post("/api/explain", json=BODY, headers=headers).status_code == status


@pytest.mark.parametrize("chunked", [False, True])
def test_a_large_body_is_refused_before_its_end_is_sent(address, chunked):
    connection = http.client.HTTPConnection(address.removeprefix("http://"), timeout=60)
    connection.putrequest("POST", "/api/explain")
    connection.putheader("authorization", BEARER["authorization"])
    if chunked:
        connection.putheader("transfer-encoding", "chunked")
        connection.endheaders(b"%x\r\n" % (2 * MOST_BYTES) + b" " * (MOST_BYTES + 1))
    else:
        connection.putheader("content-length", str(MOST_BYTES + 1))
        connection.endheaders()
    assert connection.getresponse().status == 413
    connection.close()


@pytest.mark.parametrize(("path", "headers"), [("/", BEARER), ("/x", BEARER), ("/", {})])
def test_every_answer_has_the_strict_headers(client, path, headers):
    found = client.get(path, headers=headers).headers
    assert (found["cache-control"], found["referrer-policy"]) == ("no-store", "same-origin")
    assert "default-src 'none'" in found["content-security-policy"]
    assert "unsafe" not in found["content-security-policy"]


def test_the_report_is_built_once_and_only_its_own_script_may_run(client, service, monkeypatch):
    response = client.get("/report", headers=BEARER)
    assert service.report() is service.report()
    assert '<a href="/">' in response.text and response.text.endswith(service.report()[-999:])
    for tag in ("style", "script"):
        [source] = re.findall(f"<{tag}>(.*?)</{tag}>", response.text, re.S)
        digest = base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
        allowed = re.search(f"{tag}-src ([^;]*)", response.headers["content-security-policy"])[1]
        assert allowed == f"'sha256-{digest}'"
    monkeypatch.setattr(service, "report", lambda: "<script>other()</script>")
    assert allowed in client.get("/report", headers=BEARER).headers["content-security-policy"]


def test_slow_work_holds_up_neither_the_health_check_nor_a_short_request(
    client, service, monkeypatch
):
    started, finish, explain = threading.Event(), threading.Event(), service.explain

    def slow_for_two(rows):
        if len(rows) == 2:
            started.set()
            finish.wait(60)
        return explain(rows)

    monkeypatch.setattr(service, "explain", slow_for_two)
    with ThreadPoolExecutor(1) as pool:
        two = {"rows": BODY["rows"] * 2}
        slow = pool.submit(client.post, "/api/explain", json=two, headers=BEARER)
        assert started.wait(60)
        assert client.get("/health").status_code == 200
        assert client.post("/api/explain", json=BODY, headers=BEARER).status_code == 200
        assert not slow.done()
        finish.set()
        assert slow.result().status_code == 200


def test_text_that_python_cannot_convert_is_an_ordinary_bad_cell(client):
    client.headers.update(BEARER)
    vast = "1e" + "9" * 5000 + "%"
    answer = client.post("/api/explain", json={"rows": [{"size": vast, "town": "Ayr"}]})
    assert (answer.status_code, answer.json()["column"]) == (422, "size")
    assert "Enter a percentage" in client.get("/", params={"low": vast}).text
    assert "Enter a number" in client.post("/row?id=R1", data={"set": r'{"c0": "\ud800"}'}).text


def test_a_failure_quotes_no_cell(service, monkeypatch, capsys):
    monkeypatch.setattr(service, "explain", lambda rows: {}[rows[0]["town"]])
    client = TestClient(application(service, TOKEN), "http://127.0.0.1", headers=BEARER)
    response = client.post("/api/explain", json=BODY)
    logged = capsys.readouterr().err
    assert response.status_code == 500 and response.headers["cache-control"] == "no-store"
    assert "KeyError" in logged and "Ayr" not in logged + response.text


def refusal(line):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == 1
    return result.stderr.splitlines()[-1]


def test_a_bad_start_says_why(folder, monkeypatch):
    monkeypatch.chdir(folder)
    serve = "serve --model model.json --port 0"
    TABLE.replace({"R5": "R3"}).to_csv("twice.csv", index=False)
    TABLE.replace({"R5": " "}).to_csv("empty.csv", index=False)
    assert "rows 5 and 7 are the same" in refusal(f"{serve} twice.csv --id ref")
    assert "empty in 1 row, first row 7" in refusal(f"{serve} empty.csv --id ref")
    assert "'ref'" in refusal(f"{serve} flats.csv --id reff")
    assert "--target" in refusal("serve flats.csv --port 0")
    assert "--serve" in refusal("demo --port 0")
    for name in ("a.test:8000", "https://a.test", "*.a.test"):
        assert "--allow-host" in refusal(f"{serve} flats.csv --allow-host ::1 --allow-host {name}")
    assert "65535" in refusal("demo --serve --port 70000")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in refusal(f"demo --serve --port {taken.getsockname()[1]}")
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "pip install uvicorn" in refusal(f"{serve} flats.csv")


@pytest.mark.parametrize(
    ("flags", "settings", "message"),
    [
        ({"target": "word"}, "", "--target does not suit the model: it holds '(no|yes)'"),
        ({"target": "town"}, "", "the model takes 'town'"),
        ({"target": "blank"}, "", "empty in every row"),
        ({"group": "blank"}, "", "each row needs a group"),
        ({}, 'group = "blank"', "each row needs a group"),
        ({}, '[templates]\nnumbr = "{value}"', "numbr"),
    ],
)
def test_what_would_spoil_a_later_page_is_refused_at_the_start(folder, flags, settings, message):
    more = TABLE.assign(word=np.where(SOLD, "yes", "no"), blank=np.nan)
    more.to_csv(folder / "more.csv", index=False)
    (folder / "c.toml").write_text(settings)
    files = {"model": folder / "model.json", "columns": folder / "c.toml"}
    with pytest.raises(ValueError, match=message):
        service_for(Flags(folder / "more.csv", **files, **flags), ShownNotes(quiet=True))


@pytest.mark.filterwarnings("ignore::whyfit.ReliabilityWarning")
@pytest.mark.parametrize("has_background", [False, True])
def test_the_report_needs_no_column_that_the_app_can_do_without(folder, has_background):
    TABLE.assign(w=1 + SOLD).to_csv(folder / "old.csv", index=False)
    (folder / "c.toml").write_text('weight = "w"\ngroup = "owner"')
    files = {"model": folder / "model.json", "columns": folder / "c.toml"}
    files |= {"background": folder / "old.csv"} if has_background else {}
    flags = Flags(folder / "flats.csv", target="sold", rows=0, **files)
    page = service_for(flags, ShownNotes(quiet=True)).report()
    assert "On 120 rows" in page and ("reference rows are weighted" in page) == has_background


def test_no_text_of_a_request_outlives_it(service):
    def send(first):
        for number in range(first, first + 10):
            text = f"{number}x" * 3000
            service.explain([{"SIZE": 1.5, "town": text, f"key {text}": 1}])
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        with warnings.catch_warnings(action="ignore"):  # as the server does
            before = send(10)
            assert send(20) - before < 45_000  # the ten levels alone take twice that
    finally:
        tracemalloc.stop()


def test_without_a_model_one_is_fitted_without_the_identifier(folder, monkeypatch):
    parsed, parse = [], grid.text_rows
    monkeypatch.setattr(grid, "text_rows", lambda *given: parsed.append(1) or parse(*given))
    flags = Flags(folder / "flats.csv", target="SOLD", id=["ref"])
    service = service_for(flags, ShownNotes(quiet=True))
    assert list(service.predictor.features) == list(X) and len(service) == len(X)
    assert len(parsed) == 1
    chances = service.predictor.model.predict_proba(X)[:, 1]
    np.testing.assert_allclose(service.scores, chances)
    assert service.explain(X[:1].to_dict("records")).fields[0]["probability"] == pytest.approx(
        chances[0]
    )


@pytest.mark.skipif(os.name != "posix", reason="it sends a signal")
def test_the_command_prints_its_link_logs_nothing_and_stops_cleanly(folder):
    TABLE.replace({"Ely": "Hidden"}).to_csv(folder / "new.csv", index=False)
    line = "serve new.csv --model model.json --id ref --port 0"
    command = [Path(sys.executable).with_name("whyfit"), *line.split()]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    environment = os.environ | {"WHYFIT_TOKEN": ""}
    with subprocess.Popen(command, cwd=folder, env=environment, **pipes) as process:
        try:
            link = process.stdout.readline()
            assert link, process.stderr.read()
            address, token = re.fullmatch(
                r"(http://127.0.0.1:\d+)/\?token=(.{32})\n", link
            ).groups()
            with client_of(address) as client:
                client.headers["authorization"] = f"Bearer {token}"
                for row, status in [({"town": "Hidden"}, 200), ({"size": "Hidden"}, 422)]:
                    body = {"rows": [BODY["rows"][0] | row]}
                    assert client.post("/api/explain", json=body).status_code == status
                assert client.get("/Hidden", params={"token": token}).status_code == 303
                process.send_signal(signal.SIGINT)
                logged = "".join(process.communicate(timeout=60))
        finally:
            process.kill()
    assert process.returncode == 0 and logged.endswith("Stopped.\n")
    assert not any(text in logged for text in ("Hidden", token, "Traceback"))
