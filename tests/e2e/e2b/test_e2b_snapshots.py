"""How E2B's routes name snapshots. Most tests are about control, and use the stand-in node."""

import contextlib
import sqlite3

import pytest
from e2b_guest import Guest
from harness import ON_POSTGRES, Server

RAW = {"Content-Type": "application/octet-stream"}


@pytest.fixture(scope="module")
def api():
    with Server(standin=True) as server:
        yield server.api


@pytest.fixture(scope="module")
def guest(api):
    with Guest(api) as created:
        yield created


def take(api, guest, **fields):
    return api.request("POST", f"{guest.path}/snapshots", fields, expect=201).json["snapshotID"]


def listed(api, query):
    return sorted(each["snapshotID"] for each in api.get(f"/snapshots?{query}"))


def test_a_snapshot_keeps_memory_unless_told_not_to(api, guest):
    for fields, kind in (({}, "full"), ({"memory": True}, "full"), ({"memory": False}, "disk")):
        reference = take(api, guest, **fields)
        native_id = reference.removesuffix(":default")
        assert api.get(f"/v1/snapshots/{native_id}")["snapshot_type"] == kind
    with Guest(api, templateID=reference) as clone:
        clone.request("GET", "/files?path=/etc/passwd", expect=200)
    api.request("POST", f"{guest.path}/snapshots", {"later": True}, expect=501)


def test_an_id_finds_its_snapshot_and_no_other_tenants(api, guest):
    reference = take(api, guest)
    assert listed(api, f"name={reference}") == [reference]
    assert listed(api, f"name={reference}&sandboxID={guest.id}") == [reference]
    assert listed(api, f"name={reference}&sandboxID={'0' * 32}") == []
    assert listed(api.create_tenant(), f"name={reference}") == []


def test_a_bare_name_stands_for_all_of_its_tags_and_nothing_else(api, guest):
    for name in ("app", "app:v1", "app:v2", "app-b:v1", "app2", "appz", "only:v1"):
        take(api, guest, name=name)
    assert listed(api, "name=app") == ["app:default", "app:v1", "app:v2"]
    assert listed(api, "name=app:default") == ["app:default"]
    for name, status in (("app", 200), ("only", 200), ("ap", 404)):
        api.request("GET", f"/templates/aliases/{name}", expect=status)
    api.create_tenant().request("GET", "/templates/aliases/app", expect=404)

    api.request("DELETE", "/templates/app:default", expect=204)
    assert listed(api, "name=app") == ["app:v1", "app:v2"]
    api.request("DELETE", "/templates/app", expect=204)
    left = [name for name in listed(api, "") if name.startswith("app")]
    assert left == ["app-b:v1", "app2:default", "appz:default"]


@pytest.mark.skipif(ON_POSTGRES, reason="it damages an SQLite file")
def test_a_failed_look_up_is_not_taken_for_an_unknown_name():
    with Server(standin=True) as server:
        with contextlib.closing(sqlite3.connect(server.data_dir / "airlock.db")) as database:
            database.execute("ALTER TABLE snapshots RENAME COLUMN label TO lost")
        server.api.request("GET", "/templates/aliases/app", expect=500)
        server.api.request("POST", "/sandboxes", {"templateID": "app"}, expect=500)


@pytest.mark.vm
@pytest.mark.full
def test_a_snapshot_without_memory_boots_afresh_with_its_files(server):
    api = server.api
    with Guest(api) as guest:
        for path in ("/home/user/kept", "/dev/shm/lost"):
            guest.request("POST", f"/files?path={path}", body=b"text", headers=RAW, expect=200)
        reference = take(api, guest, memory=False)
    with Guest(api, templateID=reference) as clone:
        assert clone.request("GET", "/files?path=/home/user/kept", expect=200).body == b"text"
        clone.request("GET", "/files?path=/dev/shm/lost", expect=404)
    api.request("DELETE", f"/templates/{reference}", expect=204)
