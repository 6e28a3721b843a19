import pytest

from fingerprint_dag.errors import NewerFormatError, UsageError
from fingerprint_dag.settings import Settings
from fingerprint_dag.settings.loading import build_settings, parse_assignments, read_settings_file
from fingerprint_dag.store.home import Home


@pytest.mark.parametrize(
    ("assignment", "value"),
    [
        ("folds=3", 3),
        ("recipe = paper", "paper"),
        ("site=101", "101"),
        ("thresholds_per_site=True", True),
        ("train_steps=none", None),
        ("models=none", []),
        ("lanes=1,2", [1, 2]),
        ("lanes=3", [3]),
        ('sites=["us-101", "i-80"]', ["us-101", "i-80"]),
    ],
)
def test_set_reads_values_as_people_type_them(assignment, value):
    settings = build_settings(parse_assignments([assignment]))
    assert getattr(settings, assignment.partition("=")[0].strip()) == value


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("fold=3", "Did you mean folds"),
        ("folds", "key=value"),
        ("folds=x", "folds='x'"),
        ("step_frames=30", "multiple"),
    ],
)
def test_a_bad_setting_is_named(assignment, message):
    with pytest.raises(UsageError, match=message):
        build_settings(parse_assignments([assignment]))


def test_overrides_lie_over_the_file_and_the_file_over_the_defaults(tmp_path):
    home = Home(tmp_path).create()
    home.settings_file.write_text("folds = 3\r\nseed = 4\r\n", encoding="utf-8-sig")
    assert home.settings({"seed": 9}) == Settings(folds=3, seed=9)


def test_every_setting_says_what_it_means():
    assert [name for name, field in Settings.model_fields.items() if not field.description] == []


def test_a_home_from_a_later_release_is_refused(tmp_path):
    (tmp_path / "home.json").write_text('{"format": 99, "id": "x"}')
    with pytest.raises(NewerFormatError, match="format 99"):
        Home.find(tmp_path)


def test_a_file_may_still_name_a_setting_of_an_earlier_release(tmp_path):
    (file := tmp_path / "settings.toml").write_text("promotion_margin = 0.02\nfolds = 3\n")
    assert read_settings_file(file) == {"folds": 3}
