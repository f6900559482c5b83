"""Reads the page's data without a browser."""

import json

import httpx


def client_for(link):
    base, _, token = link.partition("#")[0].partition("?token=")
    headers = {"Authorization": f"Bearer {token}"}
    return httpx.Client(base_url=f"{base}api/", headers=headers, trust_env=False, timeout=30)


def next_change(lines):
    """The id and the events of a stream's next whole change."""
    id, events = None, []
    for line in lines:
        if line.startswith("id: "):
            id = line[4:]
        elif line.startswith("data: "):
            events.append(json.loads(line[6:]))
            if id is not None:
                return id, events
    raise AssertionError("the stream ended")


def first_change(client, path, last_id=""):
    with client.stream("GET", path, headers={"Last-Event-ID": last_id}) as stream:
        return next_change(stream.iter_lines())
