from fingerprint_dag.settings.group import Group


class ObservationSettings(Group):
    """What episodes, lane changes and events depend on."""


class ProfileSettings(Group):
    """What only traits, scores and styles depend on."""
