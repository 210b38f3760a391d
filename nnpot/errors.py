"""Errors whose message is meant for the user: it names the cause and the remedy."""

from collections.abc import Sequence


class NNPotError(Exception):
    """Base of every error that nnpot raises on purpose."""


class InputError(NNPotError, ValueError):
    """A structure, file or option that nnpot cannot use."""


class ModelFileError(InputError):
    """A model file that is missing, damaged or of an unknown format."""


class SimulationError(NNPotError, RuntimeError):
    """A simulation that cannot go on."""


def check_range(name: str, value: float, lowest: float, highest: float, unit: str = "") -> None:
    """Refuse a setting outside its limits, or one that is not a number."""
    if not lowest <= value <= highest:
        allowed = f"{lowest:,g} to {highest:,.0f} {unit}".strip()
        raise InputError(f"The {name} is {value}. Give a value from {allowed}.")


def check_choice(name: str, value: str, choices: Sequence[str]) -> None:
    """Refuse a setting that is none of the choices."""
    if value not in choices:
        raise InputError(f"There is no {name} {value!r}. Choose from {', '.join(choices)}.")


def reason_of(error: Exception) -> str:
    """A library's error as one short line, to quote in a message."""
    return " ".join(f"{type(error).__name__}: {error}".split())[:300]
