"""Removes objects straight from the sandbox's etcd. The API server would take several writes for each."""

import base64

import urllib3


def erase_each(sandbox, kind):
    """Whether there were any.

    One at a time: a watch that is cut in the middle of a revision resumes after it, so its owner
    would never hear of the rest.
    """
    keys = [each["key"] for each in _call(sandbox, "range", **_span(kind), keys_only=True).get("kvs", ())]
    for key in keys:
        _call(sandbox, "deleterange", key=key)
    return bool(keys)


def erase_unwatched(sandbox, kind):
    _call(sandbox, "deleterange", **_span(kind))


def _span(kind):
    prefix = f"/registry/{kind.plural}"
    bounds = {"key": f"{prefix}/", "range_end": f"{prefix}0"}  # "0" follows "/".
    return {name: base64.b64encode(key.encode()).decode() for name, key in bounds.items()}


def _call(sandbox, method, **body):
    answer = urllib3.request("POST", f"{sandbox.etcd_url}/v3/kv/{method}", json=body, timeout=60)
    assert answer.status == 200, answer.data
    return answer.json()
