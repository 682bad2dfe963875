"""Guesses from words what an emptyDir holds. The guess chooses and orders advice, and moves no pod.

Any sign of data wins, and without good signs of scratch a volume stays in doubt.
"""

import re
from enum import Enum, auto
from typing import NamedTuple

from kube_rebalancer.model.kube.podspec import Mount, PodSpec


class Content(Enum):
    SCRATCH = auto()
    IN_DOUBT = auto()
    DATA = auto()


class Guess(NamedTuple):
    content: Content
    path: str = ""
    """The mount that decided it, unless it is scratch."""


class _Place(Enum):
    """What one mount suggests."""

    DATA = auto()
    CLEARED = auto()
    """Anything may empty it at any time, so not even the volume's name counts against it."""
    SETTINGS = auto()
    DISPOSABLE = auto()
    LIKELY_DISPOSABLE = auto()
    UNKNOWN = auto()


def _any_of(words: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])({'|'.join(words.split())})(?![a-z])")


_DATA = _any_of(
    """[a-z]*(?<!meta)data(dir|base|store)?s? (ts)?db storage stores? persist[a-z]* state uploads? media
    (?<!static-)(?<!config-)files attachments? documents? content backups? snapshots? archives? dumps?
    exports? artifacts? repos? repositories wal journal queues? spool buffers? mail history jobs? audit
    recordings? notebooks? projects?"""
)
_FLEETING_WORDS = "[a-z]*tmp(dir|fs)? temp(dir|orary)? scratch caches? run pids? locks? sock(et)?s? shm"
_FLEETING = _any_of(_FLEETING_WORDS)
_DISPOSABLE = _any_of(
    f"""{_FLEETING_WORDS} logs? certs? certificates? tls ssl tokens? secrets? credentials? env generated
    rendered bin libs? plugins? extensions? modules? drivers? scripts? working-dir"""
)
# Programs make these as they start, but some keep in them what a user has added.
_LIKELY_DISPOSABLE = _any_of(
    """conf [a-z]*config(s|uration)? etc keys? keyring themes? templates? rules assets static build
    work(ing|dir|space)? shared? home"""
)
_RUNTIME_TREES = ("/run", "/var/run", "/var/lock", "/dev/shm")
_TEMPORARY = ("/tmp", "/var/tmp")


def content_of(volume: str, spec: PodSpec, *, interchangeable: bool) -> Guess:
    """`interchangeable` says that the pod is one of several replicas of a Deployment."""
    setup = [each for each in spec.init_containers if not each.is_sidecar]
    running = [*spec.containers, *(each for each in spec.init_containers if each.is_sidecar)]
    prepared, used = (
        [(mount, _place(mount)) for each in group for mount in each.volume_mounts if mount.name == volume]
        for group in (setup, running)
    )
    if not (prepared or used):
        return Guess(Content.IN_DOUBT)
    # Where an init container mounts it to write the settings of the others is its own affair.
    holds_settings = bool(prepared and used) and all(place == _Place.SETTINGS for _, place in used)
    for mount, place in used if holds_settings else (*used, *prepared):
        if place == _Place.DATA:
            return Guess(Content.DATA, mount.mount_path)
    if holds_settings:
        return Guess(Content.SCRATCH)
    written = [(mount, place) for mount, place in used if place != _Place.CLEARED and not mount.read_only]
    if written and _DATA.search(volume):
        return Guess(Content.DATA, written[0][0].mount_path)

    strong = bool(_FLEETING.search(volume))
    support = (
        interchangeable
        + bool(prepared)  # An init container may fill it, or may only run `chown` on a database.
        + bool(_DISPOSABLE.search(volume))
        + any(each.persistent_volume_claim for each in spec.volumes)
        + any(place in (_Place.CLEARED, _Place.DISPOSABLE) for _, place in used)
        + (sum(any(mount.name == volume for mount in each.volume_mounts) for each in running) > 1)
    )
    for mount, place in written:
        needed = {_Place.UNKNOWN: 2, _Place.LIKELY_DISPOSABLE: 1}.get(place, 0)
        # A program that can write its whole folder of settings may keep keys or choices there.
        needed += place == _Place.SETTINGS and _folders(mount)[-2:-1] == ["etc"]
        if not strong and support < needed:
            return Guess(Content.IN_DOUBT, mount.mount_path)
    return Guess(Content.SCRATCH)


def _folders(mount: Mount) -> list[str]:
    return [each for each in mount.mount_path.lower().split("/") if each]


def _place(mount: Mount) -> _Place:
    folders, part = _folders(mount), (mount.sub_path or mount.sub_path_expr).lower()
    path, last = "/" + "/".join(folders), folders[-1] if folders else ""

    def under(*trees: str) -> bool:
        return any(f"{path}/".startswith(f"{tree}/") for tree in trees)

    if _DATA.search(part):
        return _Place.DATA
    if path in (*_TEMPORARY, *_RUNTIME_TREES) or under("/var/cache") or ".cache" in folders:
        return _Place.CLEARED
    if under(*_RUNTIME_TREES) and "data" not in last:  # `/run/db` holds the socket of a database.
        return _Place.DISPOSABLE
    # A home that is not a user's is an application's: the folder in which it keeps everything.
    if _DATA.search(path) or (last.endswith("home") and not under("/home", "/root")):
        return _Place.DATA
    if under("/var/lib"):
        return _Place.DISPOSABLE if any(map(_FLEETING.fullmatch, folders)) else _Place.DATA
    if any(map(_DISPOSABLE.fullmatch, folders)):
        return _Place.DISPOSABLE
    if under("/etc") or last.endswith(".d"):
        return _Place.SETTINGS
    likely = _LIKELY_DISPOSABLE.search(f"{last} {part}") or folders[:-1] == ["home"]
    if under("/var", "/srv", "/mnt") and not likely:
        return _Place.DATA
    if _DISPOSABLE.search(last):
        return _Place.DISPOSABLE
    return _Place.LIKELY_DISPOSABLE if likely or _DISPOSABLE.search(part) else _Place.UNKNOWN
