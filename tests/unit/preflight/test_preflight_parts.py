"""The parts of `preflight` that need no cluster."""

import base64
from datetime import UTC, datetime

import pytest
import trustme

from kube_rebalancer.preflight.certificates import validities
from kube_rebalancer.preflight.checks import CHECKS
from kube_rebalancer.preflight.refusals import refuser_in
from kube_rebalancer.preflight.result import Status
from tests.support.manual import entries


def test_each_certificate_of_a_bundle_is_read_in_either_form_of_time():
    periods = [
        (datetime(1999, 1, 2, 3, 4, 5, tzinfo=UTC), datetime(2049, 12, 31, tzinfo=UTC)),
        (datetime(2020, 1, 1, tzinfo=UTC), datetime(2126, 6, 7, tzinfo=UTC)),
    ]
    issued = (trustme.CA().issue_cert("a.invalid", not_before=start, not_after=end) for start, end in periods)
    text = b"".join(each.cert_chain_pems[0].bytes() for each in issued)
    assert validities(base64.b64encode(text).decode()) == periods


@pytest.mark.parametrize("body", ["", "MA==", "MIIB", "MAIwAA==", "not base 64"])
def test_a_damaged_certificate_has_no_validity(body):
    text = f"-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n"
    assert validities(base64.b64encode(text.encode()).decode()) == []


def test_a_refusal_by_our_own_admission_policy_points_at_mutating_webhooks():
    refuser = refuser_in(
        "pods \"web\" is forbidden: ValidatingAdmissionPolicy 'kube-rebalancer' with binding "
        "'kube-rebalancer' denied request: kube-rebalancer may change no label but its own"
    )
    assert refuser.words == "kube-rebalancer may change no label but its own"
    assert "mutating webhook" in refuser.remedy


def test_the_manual_has_a_row_for_each_check_and_status_and_for_no_other():
    assert list(entries("command-line.md", "Check")) == list(CHECKS)
    assert entries("command-line.md", "Status").keys() == set(Status)
