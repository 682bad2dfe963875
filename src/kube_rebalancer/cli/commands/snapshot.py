"""`snapshot`."""

import gzip
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from kube_rebalancer.cli.inputs import InputFlags
from kube_rebalancer.cli.output import tell, write
from kube_rebalancer.cluster.usage.reader import add_usage
from kube_rebalancer.files.snapshot_writer import snapshot_document
from kube_rebalancer.model.errors import InputError
from kube_rebalancer.model.kube.kinds import DRAIN_KINDS
from kube_rebalancer.model.policy.spec import parse_policy
from kube_rebalancer.model.snapshot import View
from kube_rebalancer.report.json_yaml import to_json, to_yaml


def save_snapshot(source: InputFlags, destination: str, output: str | None, policy: str | None) -> None:
    view = _view_with_stored_usage(source) if policy is None else source.gather(policy, DRAIN_KINDS).view
    document = snapshot_document(view)
    as_yaml = output == "yaml" if output else destination.removesuffix(".gz").endswith((".yaml", ".yml"))
    data = to_yaml(document) if as_yaml else to_json(document, indent=0)
    if destination == "-":
        write(data)
        return
    try:
        _replace(Path(destination), gzip.compress(data, 6) if destination.endswith(".gz") else data)
    except OSError as error:
        raise InputError(f"cannot write {destination}: {error.strerror}") from None
    tell(f"Saved {document['itemCount']} objects to {destination}.")


def _view_with_stored_usage(source: InputFlags) -> View:
    view, api = source.read(DRAIN_KINDS)
    for stored in view.policies if api else ():
        with suppress(InputError):  # It is saved all the same.
            if api and not view.snapshot.usage:
                add_usage(api, view, parse_policy(stored).spec)
    return view


def _replace(path: Path, data: bytes) -> None:
    """A failure half-way must not cost the snapshot that was there."""
    if path.exists() and not path.is_file():
        path.write_bytes(data)
        return
    path = path.resolve()
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
