"""Loaded by pytest.ini. A conftest.py here would be loaded by the outer test run as well."""

import uuid

import pytest
from e2b import Sandbox


@pytest.fixture(scope="session")
def sandbox():
    with Sandbox.create(timeout=600, envs={"SHARED": "by all"}) as created:
        yield created


@pytest.fixture
def folder(sandbox):
    path = f"/home/user/{uuid.uuid4().hex}"
    assert sandbox.files.make_dir(path)
    return path
