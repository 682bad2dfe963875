"""Every state that a collection passes through. Like the Witness, it uses nothing of the product."""

import json
import threading

import urllib3


class Recording:
    """Use it as a context. Each of its `states` holds the objects by name; they are final once it ends."""

    def __init__(self, sandbox, path):
        self._url = f"https://127.0.0.1:{sandbox.port}{path}"
        self._http = urllib3.PoolManager(
            ca_certs=str(sandbox.authority),
            headers={"Authorization": f"Bearer {sandbox.admin_token}"},
            retries=False,
            maxsize=2,
        )
        self._changed = threading.Condition()

    def __enter__(self):
        state, version = self._list()
        self.states = [state]
        url = f"{self._url}?watch=true&resourceVersion={version}"
        self._watch = self._http.request("GET", url, preload_content=False)
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        last, _ = self._list()
        with self._changed:
            complete = self._changed.wait_for(lambda: last in self.states, 60)
        self._watch.shutdown()
        self._thread.join()
        self._watch.close()
        assert complete, "the recording missed events"

    def _list(self):
        found = self._http.request("GET", self._url).json()
        return dict(map(_entry, found["items"])), found["metadata"]["resourceVersion"]

    def _follow(self):
        try:
            for event in map(json.loads, self._watch):
                if event["type"] == "ERROR":
                    return
                name, item = _entry(event["object"])
                state = {**self.states[-1], name: item}
                if event["type"] == "DELETED":
                    del state[name]
                with self._changed:
                    self.states.append(state)
                    self._changed.notify()
        except (urllib3.exceptions.HTTPError, json.JSONDecodeError):
            return  # Either we have shut it down, or __exit__ finds the states incomplete.


def _entry(item):
    """A list leaves out the type that a watch gives."""
    return item["metadata"]["name"], {key: item[key] for key in item.keys() - {"kind", "apiVersion"}}
