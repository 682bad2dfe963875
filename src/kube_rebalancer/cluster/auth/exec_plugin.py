"""Runs a kubeconfig's exec plugin. The client's own runner has no timeout, and only logs a failure."""

import base64
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal, Self

import msgspec

from kube_rebalancer.model.base import Json
from kube_rebalancer.model.errors import RebalancerError

_CLUSTER_FIELDS = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url")
_EXTENSION = "client.authentication.k8s.io/exec"
_LONG_WORD = re.compile(r"[\w+/=.~-]{24,}")


class PluginFailed(RebalancerError):
    pass


class Credential(msgspec.Struct, rename="camel", frozen=True):
    token: Annotated[str, msgspec.Meta(pattern=r"^[ -~]*\s*$")] = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None

    def __repr__(self) -> str:
        return "Credential(...)"


class _Answer(msgspec.Struct, rename="camel"):
    api_version: str
    status: Credential


class _Variable(msgspec.Struct):
    name: str
    value: str


class _Exec(msgspec.Struct, rename="camel"):
    api_version: str
    command: str
    args: list[str] | None = None
    env: list[_Variable] | None = None
    install_hint: str | None = None
    provide_cluster_info: bool | None = None
    interactive_mode: Literal["Never", "IfAvailable", "Always"] | None = None


@dataclass(frozen=True)
class Plugin:
    settings: _Exec
    folder: Path
    """The kubeconfig's, from which a relative command counts."""
    cluster: Json
    seconds: float = 60
    seconds_for_a_person: float = 300

    @classmethod
    def of(cls, entry: Json, folder: Path, cluster: Json, authority: str | None) -> Self:
        settings = msgspec.convert(entry, _Exec)
        return cls(settings, folder, _describe(cluster, authority) if settings.provide_cluster_info else {})

    @property
    def title(self) -> str:
        return f"the credential plugin {Path(self.settings.command).name}"

    def run(self, *, may_ask: bool) -> Credential:
        """With `may_ask`, it can have the terminal, if there is one."""
        mode = self.settings.interactive_mode
        interactive = may_ask and mode != "Never" and os.isatty(0)
        if mode == "Always" and not interactive:
            raise PluginFailed(f"{self.title} needs a terminal, since its interactiveMode is Always")
        # Even one that reads no input may show a link to log in with.
        attended = interactive or (may_ask and sys.stderr.isatty())
        seconds = self.seconds_for_a_person if attended else self.seconds
        try:
            done = subprocess.run(
                [self._program(), *(self.settings.args or ())],
                env=self._environment(interactive),
                stdin=None if interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=None if attended else subprocess.PIPE,
                timeout=seconds,
            )
        except subprocess.TimeoutExpired as error:
            words = _last_words(error.stderr)
            raise PluginFailed(f"{self.title} did not answer within {seconds:g} s{words}") from None
        except FileNotFoundError:
            hint = " ".join((self.settings.install_hint or "").split())
            raise PluginFailed(f"{self.title} is not installed" + (f": {hint}" if hint else "")) from None
        except (OSError, ValueError) as error:
            raise PluginFailed(f"{self.title} cannot be run: {error}") from None
        if done.returncode:
            raise PluginFailed(f"{self.title} exited with {done.returncode}{_last_words(done.stderr)}")
        return self._read(done.stdout)

    def _program(self) -> str:
        command = self.settings.command
        if "/" in command or os.sep in command:
            return str(self.folder / command)
        return shutil.which(command) or command  # On Windows, this finds a .cmd too.

    def _environment(self, interactive: bool) -> dict[str, str]:
        spec = {"interactive": interactive, **({"cluster": self.cluster} if self.cluster else {})}
        request = {"apiVersion": self.settings.api_version, "kind": "ExecCredential", "spec": spec}
        own = {each.name: each.value for each in self.settings.env or ()}
        return {**os.environ, **own, "KUBERNETES_EXEC_INFO": json.dumps(request, default=str)}

    def _read(self, output: bytes) -> Credential:
        """No message quotes the output, which may hold a token."""
        try:
            answer = msgspec.json.decode(output, type=_Answer)
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise PluginFailed(f"{self.title} did not print a valid ExecCredential") from None
        if answer.api_version != self.settings.api_version:
            raise PluginFailed(f"{self.title} did not answer in {self.settings.api_version}")
        got = answer.status
        if not (got.token.strip() or (got.client_certificate_data and got.client_key_data)):
            raise PluginFailed(f"{self.title} gave neither a token nor a certificate with its key")
        return got


def _describe(cluster: Json, authority: str | None) -> Json:
    described = {key: cluster[key] for key in _CLUSTER_FIELDS if key in cluster}
    if authority:
        described["certificate-authority-data"] = base64.b64encode(Path(authority).read_bytes()).decode()
    for each in cluster.get("extensions") or ():
        if each["name"] == _EXTENSION:
            described["config"] = each["extension"]
    return described


def _last_words(stderr: bytes | None) -> str:
    """Less anything that looks like a token, which a plugin's complaint may quote."""
    text = " ".join((stderr or b"").decode(errors="replace").split())
    text = _LONG_WORD.sub(lambda word: "[hidden]" if re.search(r"\d", word[0]) else word[0], text)
    return f": {'...' * (len(text) > 300)}{text[-300:]}" if text else ""
