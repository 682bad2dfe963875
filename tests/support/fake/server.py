"""As much of an API server as the executor uses."""

import io
import itertools
import json
import re
import threading
from collections import deque

from kube_rebalancer.cluster.auth.access import Access
from kube_rebalancer.cluster.client.api import Api, ApiError
from kube_rebalancer.model.kube import kinds

PLURALS = {kind.name: kind.plural for kind in (*kinds.PLANNING_KINDS, kinds.CONFIG_MAP)} | {"Job": "jobs"}


def refusal(status, message, **details):
    return ApiError(status, json.dumps({"message": message, "details": details}).encode(), "a request")


def patched(base, patch):
    if not isinstance(patch, dict):
        return patch
    base = base if isinstance(base, dict) else {}
    both = base | {key: patched(base.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in both.items() if patch.get(key, True) is not None}


class Store:
    """Its objects are replaced, and never changed."""

    def __init__(self, clock):
        self.lock = threading.RLock()
        self.on_write = lambda: None
        self._clock = clock
        self._objects = {}
        self._events = []
        self._uids = itertools.count()

    def all(self, plural):
        return list(self._objects.get(plural, {}).values())

    def get(self, plural, name):
        return self._objects.get(plural, {}).get(name)

    def put(self, plural, item):
        before = self.get(plural, item["metadata"]["name"])
        if item == before:
            return item
        stamp = {"uid": f"uid-{next(self._uids)}", "creationTimestamp": self._clock.now().isoformat()}
        metadata = (
            stamp | {"generation": 1} | item["metadata"] | {"resourceVersion": str(len(self._events) + 1)}
        )
        metadata["generation"] += bool(before and before.get("spec") != item.get("spec"))
        item = self._objects.setdefault(plural, {})[metadata["name"]] = item | {"metadata": metadata}
        self._events.append((plural, "MODIFIED", item))
        self.on_write()
        return item

    def patch(self, plural, name, **patch):
        return self.put(plural, patched(self.get(plural, name), patch))

    def delete(self, plural, name):
        self._events.append((plural, "DELETED", self._objects[plural].pop(name)))
        self.on_write()

    @property
    def version(self):
        return len(self._events)

    def since(self, version, plural):
        return [{"type": kind, "object": item} for of, kind, item in self._events[version:] if of == plural]


class _Answer(io.BytesIO):
    def __init__(self, body):
        self.data = json.dumps(body).encode()
        super().__init__(self.data)


class _Stream:
    def __init__(self, store, clock, plural, version):
        self._store, self._clock, self._plural, self._version = store, clock, plural, version
        self._lines = deque()
        self._is_closed = False

    def __iter__(self):
        while not self._is_closed:
            self._clock.park(lambda: self._is_closed or self._has_news())
            while self._lines:
                yield json.dumps(self._lines.popleft()).encode()

    def _has_news(self):
        with self._store.lock:
            self._lines += self._store.since(self._version, self._plural)
            self._version = self._store.version
        return bool(self._lines)

    def close(self):
        self._is_closed = True

    shutdown = release_conn = close


class FakeApi(Api):
    """All is in one namespace. Each of `hooks` sees each request, and may raise."""

    def __init__(self, clock, store, evict):
        super().__init__(Access(host="http://127.0.0.1"), clock)
        self.server_version = "v1.34.3"
        self.hooks = []
        self._store, self._evict = store, evict

    def _open(self, method, path, query, timeout, body=None, content_type=""):
        if method != "GET":
            self._before_write()
        for hook in self.hooks:
            hook(method, path, query)
        parts = path.split("/")[3 if path.startswith("/api/") else 4 :]
        plural, name, part = [*(parts[2:] if len(parts) > 2 else parts), "", "", ""][:3]
        if "watch" in query:
            return _Stream(self._store, self.clock, plural, int(query["resourceVersion"]))
        with self._store.lock:
            return _Answer(self._answer(method, plural, name, part, query, json.loads(json.dumps(body))))

    def _answer(self, method, plural, name, part, query, body):
        store = self._store
        if plural == "selfsubjectaccessreviews":
            return {"status": {"allowed": True}}
        if plural == "events":
            return body
        if method == "POST" and not name:
            return store.put(plural, patched({"metadata": {"namespace": "kube-system"}}, body))
        if not name:
            items = [each for each in store.all(plural) if _is_selected(each, query)]
            return {"metadata": {"resourceVersion": str(store.version)}, "items": items}
        if not (found := store.get(plural, name)):
            raise refusal(404, f"{name} not found")
        if method == "GET":
            return found
        if part == "eviction":
            return self._evict(found, dry_run="dryRun" in body["deleteOptions"])
        if body.get("metadata", {}).get("resourceVersion") not in (
            None,
            found["metadata"]["resourceVersion"],
        ):
            raise refusal(409, "the object has been modified")
        changed = (
            patched(found, body)
            if method == "PATCH"
            else body | {"metadata": {"namespace": "kube-system"} | body["metadata"]}
        )
        return changed if "dryRun" in query else store.put(plural, changed)


def _is_selected(item, query):
    labels = item["metadata"].get("labels", {})
    wanted = [each.partition("=") for each in query.get("labelSelector", "").split(",") if each]
    fields = {"metadata.name": item["metadata"]["name"], "status.phase": item.get("status", {}).get("phase")}
    terms = re.findall(r"([\w.]+)(!?)=([^,]*)", query.get("fieldSelector", ""))
    named = all((fields[key] == value) != bool(negated) for key, negated, value in terms)
    return named and all(key in labels and (not sign or labels[key] == value) for key, sign, value in wanted)
