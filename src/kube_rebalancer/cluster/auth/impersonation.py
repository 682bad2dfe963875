"""The headers for a kubeconfig's `as` fields, which the client's loader drops."""

from urllib.parse import quote

import msgspec

from kube_rebalancer.model.base import Json
from kube_rebalancer.model.errors import InputError


class _Fields(msgspec.Struct):
    user: str | None = msgspec.field(name="as", default=None)
    uid: str | None = msgspec.field(name="as-uid", default=None)
    groups: list[str] | None = msgspec.field(name="as-groups", default=None)
    extra: dict[str, list[str]] | None = msgspec.field(name="as-user-extra", default=None)


def impersonation_headers(user: Json) -> tuple[tuple[str, str], ...]:
    fields = msgspec.convert(user, _Fields)
    headers = [("Impersonate-Uid", fields.uid)] if fields.uid else []
    headers += [("Impersonate-Group", group) for group in fields.groups or ()]
    for key, values in (fields.extra or {}).items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if not fields.user:
        if headers:
            raise InputError("as-uid, as-groups and as-user-extra need a user in `as`")
        return ()
    headers.insert(0, ("Impersonate-User", fields.user))
    # A blank name would arrive as none at all, and leave us with our own rights.
    if not (fields.user.strip() and all(value.isprintable() for _, value in headers)):
        raise InputError("a name to impersonate is blank or has a control character")
    return tuple(headers)
