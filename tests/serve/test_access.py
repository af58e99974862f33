import socket

import pytest
from websockets import InvalidStatus
from websockets.sync.client import connect

from tests.serve.servers import TOKEN, send_and_receive

pytestmark = pytest.mark.integration


def get_handshake_error_status(server, query="", **options):
    with pytest.raises(InvalidStatus) as error_info, server.connect_websocket(query, **options):
        pass
    return error_info.value.response.status_code


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "localhost.other.example", "Origin": "http://localhost.other.example"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_requests_from_other_sites_are_forbidden(empty_server, headers):
    for method, route in (("GET", "status"), ("GET", "export"), ("POST", "rollback")):
        response = empty_server.http_client.request(method, route, headers=headers)
        assert response.status_code == 403 and "access-control-allow-origin" not in response.headers


def test_the_websocket_checks_origin_and_host(empty_server):
    assert get_handshake_error_status(empty_server, origin="http://other.example") == 403
    with socket.create_connection(empty_server.address) as connection, pytest.raises(InvalidStatus, match="403"):
        connect("ws://other.example/api/watch", sock=connection).close()
    with empty_server.connect_websocket(origin=empty_server.url) as websocket:
        assert send_and_receive(websocket, {"end": True})["events"] == []


def test_the_content_security_policy_forbids_framing_and_external_resources(empty_server):
    policy = empty_server.http_client.get(f"{empty_server.url}/").headers["content-security-policy"]
    assert "default-src 'self'" in policy and "frame-ancestors 'none'" in policy


def test_the_api_and_the_websocket_require_the_token(authenticated_server):
    for headers in ({}, {"Authorization": f"Bearer {TOKEN}x"}):
        assert authenticated_server.http_client.get("status", headers=headers).status_code == 401
    assert (
        get_handshake_error_status(authenticated_server)
        == get_handshake_error_status(authenticated_server, "token=é")
        == 401
    )
    assert (
        authenticated_server.fetch_json(
            "GET", "versions", headers={"Authorization": f"Bearer {TOKEN}", "Host": "any.example"}
        )
        == []
    )
    with authenticated_server.connect_websocket(f"token={TOKEN}") as websocket:
        assert send_and_receive(websocket, {"end": True})["error"] is None


def test_only_an_allowed_origin_may_read_responses(authenticated_server):
    def request_status(origin):
        return authenticated_server.http_client.get(
            "status", headers={"Authorization": f"Bearer {TOKEN}", "Origin": origin}
        )

    allowed = request_status("http://app.example")
    assert (allowed.status_code, allowed.headers["access-control-allow-origin"]) == (200, "http://app.example")
    assert request_status("http://other.example").status_code == 403


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--host", "0.0.0.0"], "INCREHAR_TOKEN"),
        (["--host", ""], "INCREHAR_TOKEN"),
        (["--token", "short"], "16 or more"),
        (["--allow-origin", "*"], "is not an origin"),
        (["--cert", "missing.pem"], "PEM"),
        ([], "another --port"),
    ],
)
def test_serve_rejects_invalid_options(cli, empty_server, options, expected_message):
    used_port = empty_server.address[1]  # the server cannot start even if a check is missing
    result = cli("serve", "--port", used_port, *options)
    assert result.exit_code == 1 and expected_message in result.stderr
