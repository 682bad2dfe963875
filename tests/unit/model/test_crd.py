"""The CRD is generated from the model, and keeps all that it has ever said."""

import runpy

import yaml

from tests.support.commands import ROOT

GENERATOR = runpy.run_path(ROOT / "deploy" / "crd.py")


def statements(value, path=()):
    """Each as a path and a value. The wording may change, and so may the order within a set."""
    if isinstance(value, dict) and value:
        for key, item in value.items():
            if key != "description":
                yield from statements(item, (*path, key))
    elif isinstance(value, list) and path[-1] in ("enum", "required"):
        yield from ((path, each) for each in value)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from statements(item, (*path, index))
    else:
        yield path, value


def test_the_committed_crd_is_what_the_model_gives():
    assert GENERATOR["PATH"].read_text() == GENERATOR["generated"](), "run `make manifests`"


def test_every_field_default_and_rule_of_the_first_release_is_still_there():
    first = yaml.safe_load((ROOT / "tests" / "formats" / "crd-v1alpha1.yaml").read_text())
    now = list(statements(GENERATOR["definition"]()))
    assert [each for each in statements(first) if each not in now] == []


def test_every_setting_has_a_description():
    (version,) = GENERATOR["definition"]()["spec"]["versions"]
    settings = version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
    sections = [each["properties"] for each in settings.values() if each.get("default") == {}]
    assert len(sections) >= 4
    fields = [field for group in (settings, *sections) for field in group.items()]
    assert [name for name, schema in fields if "description" not in schema] == []
