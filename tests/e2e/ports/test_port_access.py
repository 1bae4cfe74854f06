"""Host names, share links, and opening and closing ports."""

import http.client
from urllib.parse import urlencode

import pytest

# Tests that change a port's state use this one, and leave 8000 private.
PORT = 8006


def token_of(share):
    return share["host_url"].partition("=")[2]


def assert_cut_off(response):
    with response, pytest.raises(http.client.IncompleteRead):
        response.read()


@pytest.fixture
def port(site):
    yield f"{site.ports}/{PORT}"
    site.api.post(f"{site.ports}/{PORT}/open")


def test_host_name_is_private_and_hides_only_our_key(site):
    url = f"http://{site.host()}/v1/sandboxes"
    refusal = site.visit(url, expect=401)
    unknown = site.visit(f"http://8000-sbx-{'0' * 32}.sbx.localhost/", expect=401)
    assert refusal.body == unknown.body

    seen = site.visit(url, {"Authorization": f"Bearer {site.api.key}"}, expect=200).json
    assert seen["target"] == "/v1/sandboxes"
    assert "authorization" not in seen["fields"]
    own = {"X-Airlock-Key": site.api.key, "Authorization": "Bearer own", "Cookie": "a=1"}
    fields = site.visit(url, own, expect=200).json["fields"]
    assert (fields["host"], fields["authorization"]) == (site.host(), "Bearer own")
    assert fields["cookie"] == "a=1"
    assert site.api.key not in str(fields)

    headers = site.visit(f"http://{site.host()}/fields?Set-Cookie=a%3D2", own).headers
    assert headers["Set-Cookie"] == "a=2"
    assert "Content-Security-Policy" not in headers


def test_no_way_in_shows_the_guest_a_key_field(site):
    keys = {"X-Airlock-Key": site.api.key, "X-API-Key": site.api.key, "X-Other": "kept"}
    for reply in (
        site.visit(f"http://{site.host()}/page", keys),
        site.visit(site.share()["path_url"] + "page", keys),
        site.api.request("GET", f"{site.proxy}/page", headers=keys),
    ):
        assert reply.json["fields"]["x-other"] == "kept"
        assert site.api.key.encode() not in reply.body


def test_public_port_needs_nothing_until_it_is_private_again(site, port):
    exposure = site.api.post(f"{port}/open", {"visibility": "public"})["exposure"]
    assert exposure["url"] == f"http://{site.host(PORT)}/"
    assert (exposure["desired_state"], exposure["apply_state"]) == ("open", "applied")
    assert exposure in site.api.get(site.ports)["exposures"]
    site.visit(exposure["url"], expect=200)
    site.visit(f"http://{site.host(8000)}/", expect=401)

    response = site.open(exposure["url"] + "quiet")
    assert site.api.post(f"{port}/open")["exposure"]["visibility"] == "private"
    assert_cut_off(response)
    site.visit(exposure["url"], expect=401)


def test_closed_port_refuses_everyone_and_forgets_its_links(site, port):
    link = site.share(PORT)["path_url"]
    response = site.api.open("GET", f"{port}/proxy/quiet")
    assert site.api.post(f"{port}/close")["exposure"]["desired_state"] == "closed"
    assert_cut_off(response)
    site.api.request("GET", f"{port}/proxy/", expect=403)
    site.api.request("POST", f"{port}/shares", expect=403)
    site.api.post(f"{port}/open")
    site.api.request("GET", f"{port}/proxy/", expect=200)
    site.visit(link, expect=401)


def test_path_link_works_until_revoked(site):
    share = site.share()
    link = share["path_url"]
    reply = site.visit(link + "a?b", {"Cookie": "console=1"}, expect=200)
    assert reply.json["target"] == "/a?b"
    assert "cookie" not in reply.json["fields"]
    assert reply.headers["Content-Security-Policy"].startswith("sandbox ")
    assert reply.headers["Referrer-Policy"] == "no-referrer"
    assert link.endswith(site.visit(link[:-1], expect=307).headers["Location"])
    site.visit(link[:-2] + "x/", expect=401)

    listed = site.api.get(f"{site.sandbox.path}/shares")["data"]
    assert share["id"] in [each["id"] for each in listed]
    assert token_of(share) not in str(listed)
    response = site.open(link + "quiet")
    site.api.delete(f"{site.sandbox.path}/shares/{share['id']}")
    assert_cut_off(response)
    site.visit(link, expect=401)
    site.api.request("DELETE", f"{site.sandbox.path}/shares/{share['id']}", expect=404)


def test_link_expires_even_for_an_open_connection(site):
    for seconds in (1, 4, 16):  # A loaded machine may need longer to get the response started.
        link = site.share(expires_in=f"{seconds}s")["path_url"]
        response = site.open(link + "quiet")
        if response.status == 200:
            break
        response.close()
    assert_cut_off(response)
    assert b"expired" in site.visit(link, expect=401).body


def test_host_link_trades_its_token_for_a_cookie_that_the_guest_never_sees(site):
    token = token_of(site.share())
    cookie = f"airlock_share={token}"
    page = f"http://{site.host()}/page"
    assert site.visit(f"{page}?a=1&{cookie}&b", expect=200).json["target"] == "/page?a=1&b"
    reply = site.visit(f"{page}?{cookie}", {"Accept": "text/html"}, expect=303)
    assert reply.headers["Location"] == page
    assert reply.headers["Set-Cookie"].startswith(f"{cookie}; ")
    assert "HttpOnly" in reply.headers["Set-Cookie"]
    seen = site.visit(page, {"Cookie": f"airlock_share=old; a=1; {cookie}; b=2"}, expect=200).json
    assert seen["fields"]["cookie"] == "a=1; b=2"
    site.visit(f"http://{site.host(PORT)}/?{cookie}", expect=401)


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"Origin": "http://{host}"}, 200),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
        ({"Origin": "http://other.sbx.localhost"}, 401),
        ({"Origin": "null"}, 401),
        ({"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "script"}, 401),
    ],
)
def test_cookie_is_of_no_use_to_other_pages(site, fields, status):
    sent = {name: value.format(host=site.host()) for name, value in fields.items()}
    sent["Cookie"] = urlencode({"airlock_share": token_of(site.share())})
    site.visit(f"http://{site.host()}/", sent, expect=status)


def test_remote_client_is_given_the_link_that_needs_no_dns(site):
    local = site.share()
    assert local["url"] == local["host_url"]
    behind_proxy = {"Host": "airlock.test", "X-Forwarded-Proto": "https"}
    remote = site.api.post(f"{site.ports}/8000/shares", headers=behind_proxy)
    assert remote["url"] == f"https://airlock.test/share/{token_of(remote)}/"


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("ports/80/open", {"visibility": "Public"}, "visibility"),
        ("ports/80/open", {"protocol": "udp"}, "protocol"),
        ("ports/80/shares", {"expires_in": "31d"}, "expires_in"),
        ("ports/80/shares", {"expires_in": "soon"}, "expires_in"),
        ("port-sessions", {"port": 70000}, "port"),
        ("port-sessions", {"port": 80, "protocol": "cdp"}, "protocol"),
    ],
)
def test_bad_fields_are_named(site, path, body, field):
    reply = site.api.request("POST", f"{site.sandbox.path}/{path}", body, expect=400)
    assert reply.details["field"] == field
