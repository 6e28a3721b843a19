import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from fingerprint_dag.errors import InputError
from fingerprint_dag.schema import VEHICLE_KEY
from fingerprint_dag.settings.profiles import RatingSettings
from fingerprint_dag.study.ratings.agreement import agreement_with
from fingerprint_dag.study.ratings.evaluation import train_rating_models
from fingerprint_dag.study.ratings.model import RatingModel
from fingerprint_dag.study.ratings.reading import match_ratings, read_ratings

DRIVERS = pl.DataFrame(
    [
        ("road", "monday", "1", "Zoë"),
        ("road", "monday", "2", "Al"),
        ("road", "tuesday", "1", "Al"),
        ("road", "tuesday", "03", None),
    ],
    [*VEHICLE_KEY, "driver"],
    orient="row",
)


@pytest.fixture
def matched(tmp_path):
    def match(text, encoding="utf-8", **settings):
        (file := tmp_path / "ratings.csv").write_bytes(text.encode(encoding))
        return match_ratings(read_ratings(file, RatingSettings(**settings)), DRIVERS, file.name)

    return match


def rated(ratings):
    return ratings[0].select("recording", "vehicle_id", "rating").rows()


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("recording,vehicle_id,rating\nmonday,1,1.5\n,2,3\n,03,4\n", "utf-8"),
        ("Video ratings\r\n\r\nRating;Vehicle ID;Recording\r\n1,5;1;Monday\r\n;;\r\n3; 2 ;\r\n4;03;", "utf-8-sig"),
        ("vehicle_id\trecording\trating\n1.0\tmonday\t1.5\n2\t\t3\n2\t\t3\n03\t\t4\n1\ttuesday\tn/a\n", "utf-16"),
    ],
)
def test_ratings_are_read_however_they_were_saved(matched, text, encoding):
    assert rated(matched(text, encoding)) == [("monday", "1", 1.5), ("monday", "2", 3), ("tuesday", "03", 4)]


@pytest.mark.parametrize(
    ("separator", "cells", "expected"),
    [
        (";", "2,333 4 1", [2.333, 4, 1]),
        (";", "2.333 4 1", [2.333, 4, 1]),
        ("\t", "2,333 4,5 1", [2.333, 4.5, 1]),
        ("\t", "2,333 4.5 1", [2333, 4.5, 1]),
        (",", "A NA NA", ["A", "NA", "NA"]),
        (",", "0 NA 1", ["0", "1"]),
    ],
)
def test_a_cell_means_what_its_writer_meant(matched, separator, cells, expected):
    text = "recording|vehicle_id|rating\nmonday|1|{}\nmonday|2|{}\ntuesday|1|{}\n".replace("|", separator)
    assert matched(text.format(*cells.split()))[0]["rating"].to_list() == expected


def test_a_driver_beside_the_id_tells_vehicles_apart(matched):
    assert rated(matched("vehicle_id,driver,rating\n1,al,calm\n03,Anyone,wild\n")) == [
        ("tuesday", "03", "wild"),
        ("tuesday", "1", "calm"),
    ]


def test_a_persons_rating_goes_to_all_their_trips_and_strangers_are_reported(matched):
    ratings = matched("driver,rating\nal,Calm\nZoë,calm\nNobody,calm\nOther,wild\n")
    assert rated(ratings) == [("monday", "1", "calm"), ("monday", "2", "calm"), ("tuesday", "1", "calm")]
    assert ratings[1].endswith("left out: driver Nobody and driver Other.")


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [("0 1 1.0", "auto", ["0", "1", "1"]), ("1 2 3", "classes", ["1", "2", "3"]), ("0 1 1", "numbers", [0, 1, 1])],
)
def test_two_numbers_are_classes_unless_the_setting_says_otherwise(matched, cells, kind, expected):
    text = "recording,vehicle_id,rating\nmonday,1,{}\nmonday,2,{}\ntuesday,1,{}\n".format(*cells.split())
    assert matched(text, rating_kind=kind)[0]["rating"].to_list() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("vehicle_id,rating\n1,calm\n", "vehicle 1 could be any of 2 vehicles .*monday.*tuesday"),
        ("vehicle_id,rating\n2,calm\n2,wild\n", "vehicle 2 is rated calm and wild"),
        ("vehicle_id,driver,rating\n2,,calm\n,Al,wild\n", "vehicle 2 is rated calm and wild"),
        ("vehicle_id,driver,rating\n2,Zoë,calm\n", "vehicle 2 in road monday the driver Zoë, .* give it Al"),
        ('vehicle_id,rating\n2,"2,333"\n03,4\n', "2,333 may mark decimals or thousands"),
        ("vehicle_id,rating\n2,NA\n", "no row has a rating"),
        ("vehicle_id,rating\n9,calm\n", r"none of its rows \(vehicle 9\)"),
        ("vehicle_id,rating\n2,3\n03,4?\n7,2\n", "'4\\?', which is not a number"),
        ("vehicle_id,rating\n2,calm\n,wild\n", "no vehicle_id or driver"),
        ("vehicle_id,rating\n2,\n", "no row has a rating"),
        ("vehicle_id,mark\n2,calm\n", "rating"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_cause(matched, text, message):
    with pytest.raises(InputError, match=message):
        matched(text)


def population(seed, people=200, trips=1):
    """Vehicles whose traits show a hidden level better than their score does, and whose fingerprint is personal."""
    random, size = np.random.default_rng(seed), people * trips
    person = np.arange(size) // trips
    level = random.normal(size=people)[person]
    keys = pl.DataFrame({"site": "road", "recording": "day", "vehicle_id": [f"car{n:04}" for n in range(size)]})
    inputs = keys.with_columns(
        **{"score:quantile": level + random.normal(size=size)},
        **{f"traits:{n}": level + 0.8 * random.normal(size=size) for n in range(4)},
        **{f"fingerprint:{n}": random.normal(size=people)[person] for n in range(32)},
    )
    return keys.with_columns(driver=pl.Series(person).cast(str), of_person=trips > 1), inputs, level


def overall(result, metric):
    return dict(result.metrics.filter(fold="all").select("model", metric).rows())


def test_the_combined_model_beats_the_score_and_finds_a_middle_class():
    vehicles, inputs, level = population(0)
    classes = np.array(["calm", "normal", "wild"])[np.digitize(level, [-0.5, 0.5])]
    result = train_rating_models(vehicles.with_columns(rating=classes), inputs, 3, 0)
    accuracy, combined = overall(result, "accuracy"), result.predictions.filter(model="combined")
    assert accuracy["majority"] < accuracy["score"] < accuracy["combined"] - 0.1
    assert combined.filter(rating="normal", predicted="normal").height > 0.5 * (classes == "normal").sum()
    assert accuracy["combined"] == pytest.approx((combined["rating"] == combined["predicted"]).mean())
    assert overall(result, "balanced_accuracy")["combined"] == pytest.approx(
        balanced_accuracy_score(combined["rating"], combined["predicted"])
    )


def test_a_person_cannot_be_recognised_across_folds():
    vehicles, inputs, _ = population(1, people=40, trips=6)
    unrelated = np.random.default_rng(5).permutation(np.arange(40) % 2).repeat(6).astype(str)
    result = train_rating_models(vehicles.with_columns(rating=unrelated), inputs, 4, 0)
    folds = result.predictions.join(vehicles, VEHICLE_KEY).group_by("driver").agg(pl.col("fold").n_unique())
    assert folds["fold"].max() == 1
    assert overall(result, "accuracy_low")["fingerprint"] < 0.5
    assert overall(result, "units")["combined"] == 40


def test_a_saved_model_predicts_numbers_and_names_nobody(tmp_path):
    vehicles, inputs, level = population(2)
    result = train_rating_models(vehicles.with_columns(rating=50 + 10 * level).head(100), inputs, 3, 0)
    errors = overall(result, "mean_absolute_error")
    assert errors["combined"] < 0.6 * errors["mean"]
    result.model.save(tmp_path)
    (file,) = tmp_path.iterdir()
    assert "car0" not in json.dumps(json.loads(file.read_text()))
    predicted = RatingModel.load(tmp_path).predict(inputs.tail(100))
    assert_frame_equal(predicted, result.model.predict(inputs.tail(100)))
    assert (predicted["predicted_rating"] - (50 + 10 * level[100:])).abs().mean() < 4
    assert result.model.predict(inputs.select("score:quantile"))["predicted_rating"].is_null().all()


def test_too_few_ratings_train_nothing_and_say_so():
    vehicles, inputs, level = population(3, people=9)
    result = train_rating_models(vehicles.with_columns(rating=level), inputs, 5, 0)
    assert (result.model, result.metrics.height) == (None, 0)
    assert "there are 9" in result.notes[0]


def test_agreement_is_spearmans_correlation_or_the_auc_and_counts_each_person_once():
    vehicles, inputs, level = population(4, people=60, trips=3)
    score = inputs["score:quantile"].round(0)
    drivers = vehicles.with_columns(aggressiveness_score=score)
    labels = vehicles.with_columns(aggressive=score > 0)
    means, level = score.to_numpy().reshape(60, 3).mean(axis=1), level.round(1)

    numbers = agreement_with(vehicles.with_columns(rating=level), drivers, labels, 0).row(0, named=True)
    assert numbers["value"] == pytest.approx(stats.spearmanr(means, level[::3]).statistic)
    assert numbers["low"] < numbers["value"] < numbers["high"]
    assert numbers["units"] == 60

    classes = agreement_with(vehicles.with_columns(rating=np.where(level > 0, "wild", "calm")), drivers, labels, 0)
    wild = classes.filter(measure="aggressiveness_score", rating="wild")["value"].item()
    assert wild == pytest.approx(roc_auc_score(level[::3] > 0, means))
    assert set(classes["measure"]) == {"aggressiveness_score", "label_share"}


def test_a_saved_model_holds_no_mean_of_fingerprints_that_few_people_have():
    vehicles, inputs, level = population(3, people=20, trips=3)
    of_one_person = pl.when(pl.int_range(pl.len()) < 3).then("traits:0")
    inputs = inputs.with_columns(of_one_person.alias("fingerprint:speed alone 0"))
    saved = train_rating_models(vehicles.with_columns(rating=level), inputs, 2, 0).model.scaler.inputs
    assert "fingerprint:0" in saved
    assert "fingerprint:speed alone 0" not in saved
