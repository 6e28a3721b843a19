"""Whether a new version of the registered model becomes champion."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Contender:
    version: str
    home: str | None
    f1: float | None
    simulated: bool


@dataclass(frozen=True)
class Decision:
    promoted: bool
    reason: str


def decide(
    newest: Contender, champion: Contender | None, *, one_off: bool, chosen_by_hand: bool, margin: float
) -> Decision:
    if one_off:
        return Decision(False, "it was made with one-off settings; put them in settings.toml to promote")
    if champion is None:
        return Decision(True, "there was no champion")
    rival = f"version {champion.version}"
    if champion.home != newest.home:
        return Decision(False, f"the champion, {rival}, belongs to another home")
    if chosen_by_hand:
        return Decision(False, f"{rival} was made champion by hand; move the alias to the newest version to resume")
    if champion.simulated != newest.simulated:
        reason = f"{rival} is from simulated data" if champion.simulated else "it is from simulated data"
        return Decision(champion.simulated, reason)
    if champion.f1 is None:
        return Decision(True, f"{rival} has no transformer to compare with")
    if newest.f1 is None:
        return Decision(False, f"it has no transformer, and {rival} has one; delete the alias to promote it")
    comparison = f"its out-of-fold F1 is {newest.f1:.4f}, and that of {rival} {champion.f1:.4f}"
    return Decision(round(champion.f1 - newest.f1, 12) <= margin, comparison)
