"""Named people's trips, taken through the library to all that a run gives the report."""

import dataclasses
from itertools import cycle

import polars as pl

from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.drivers.people import people_table
from fingerprint_dag.drivers.reference.scores import fit_reference
from fingerprint_dag.drivers.validation.validate import validate
from fingerprint_dag.fingerprints.encoding import fingerprints as fingerprints_of
from fingerprint_dag.fingerprints.known import KnownTrips
from fingerprint_dag.fingerprints.validation import examine, validation_rows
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
    fingerprints = pl.concat(fingerprints_of(one, settings) for one in recordings)
    (identification, confusion, _), _ = examine(KnownTrips.of(recordings, settings), adapted=True)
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
