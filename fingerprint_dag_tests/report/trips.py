"""Named people's trips, taken through the library to all that a run gives the report."""

import dataclasses
from itertools import cycle

import polars as pl

from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.drivers.people import people_table
from fingerprint_dag.drivers.reference.population import fit_reference
from fingerprint_dag.drivers.validation.validate import validate
from fingerprint_dag.fingerprints.encoding import encode_recording
from fingerprint_dag.fingerprints.tables import fingerprint_table
from fingerprint_dag.fingerprints.validation import validate_identification, validation_rows
from fingerprint_dag.schema import VEHICLE_KEY, Recording
from fingerprint_dag_tests.fingerprints.trips import PEOPLE, recording, trip
from fingerprint_dag_tests.report.pages import SETTINGS, scored


def named_trips(names, seconds=70):
    """One recording, with a trip for each name. Four ways of driving take turns."""
    ways = zip(cycle(PEOPLE), range(len(names)))
    return recording(*(trip(way, seed, seconds) for way, seed in ways), drivers=names)


def as_a_run(recordings, settings=SETTINGS):
    """With no classifier."""
    observations = [observe(one, settings) for one in recordings]
    reference = fit_reference(observations, settings)
    data = scored(reference, recordings, settings)
    encoded = [encode_recording(one, settings) for one in recordings]
    fingerprints = pl.concat(fingerprint_table(one.windows) for one in encoded)
    identification, confusion = validate_identification(pl.concat(one.known for one in encoded), settings)
    labels = data.drivers.select(*VEHICLE_KEY, aggressive=False)

    def rows_of(index, rows):
        return dataclasses.replace(recordings[index], frames=recordings[index].frames.filter(rows))

    validation = validate(rows_of, observations, reference, data.drivers, labels, None, settings)
    return dataclasses.replace(
        data,
        labels=labels,
        validation=validation.vstack(validation_rows(identification)),
        people=people_table(data.drivers, fingerprints, reference),
        fingerprints=fingerprints,
        identification=identification,
        identification_confusion=confusion,
    )


def as_files(recording):
    """Each trip as a recording of its own, as when it came in its own file."""
    for (vehicle,), frames in recording.frames.partition_by("vehicle_id", as_dict=True).items():
        info = recording.info.model_copy(update={"name": f"trip {int(vehicle):03}"})
        yield Recording(info, frames, recording.vehicles.filter(vehicle_id=vehicle))
