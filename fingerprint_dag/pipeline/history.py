"""Taking runs out of Dagster's record: the oldest of ours, or all when somebody is erased."""

import time

import dagster as dg


def drop_old_runs(instance: dg.DagsterInstance, tags: dict[str, str], kept: int) -> None:
    """A run stays for as long as it holds an asset's last materialization."""
    if old := instance.get_run_ids(dg.RunsFilter(tags=tags))[kept:]:
        lasts = instance.get_latest_materialization_events(instance.get_asset_keys()).values()
        for run_id in set(old).difference(event.run_id for event in lasts if event):
            instance.delete_run(run_id)


def drop_history(instance: dg.DagsterInstance) -> None:
    """Every run and tick, since a user's assets may show our rows too. Sensors and schedules stay on or off."""
    instance.wipe()
    for state in instance.all_instigator_state():
        instance.purge_ticks(state.instigator_origin_id, state.selector_id, time.time())
