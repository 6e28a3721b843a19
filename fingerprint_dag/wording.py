"""Wording that explanations, messages and the report share."""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(values: list[str], most: int, separator: str = ", ") -> str:
    return separator.join(values[:most]) + (f" and {len(values) - most:,} more" if len(values) > most else "")
