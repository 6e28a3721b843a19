from types import SimpleNamespace

import pytest

from fingerprint_dag.drivers.explain import person_reasons, score_sentences
from fingerprint_dag.drivers.observation.events import EVENT_KINDS

REFERENCE = SimpleNamespace(contributions=lambda driver: {"braking_intensity": 20})


@pytest.mark.parametrize(("low", "start"), [(60, "Unlike others in these together"), (40, "Not clearly unlike")])
def test_a_clearly_high_score_is_not_said_to_be_like_others(low, start):
    person = {"aggressiveness_score": 90, "score_low": low, "score_high": 99}
    (sentence,) = person_reasons(person | {"braking_intensity": 1, "braking_intensity_error": 0.6}, REFERENCE)
    assert sentence.startswith(start)


@pytest.mark.parametrize(("kind", "lasts"), [("conflict", False), ("tailgating", True)])
def test_only_events_that_last_have_a_total_time(kind, lasts):
    driver = {"aggressiveness_score": None, "unscored_reason": "short", "duration_s": 9}
    event = {"kind": kind, "forced": False, "severity": 2, "peak": 0.3, "duration_s": 0.2, "start_frame": 1}
    rates = {each.rate: 1 for each in EVENT_KINDS}
    assert ("s in all" in score_sentences(driver | rates, [event | {"other_vehicle_id": "7"}], REFERENCE)[1]) == lasts
