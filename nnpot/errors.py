"""Errors whose message is meant for the user: it names the cause and the remedy."""


class NNPotError(Exception):
    """Base of every error that nnpot raises on purpose."""


class InputError(NNPotError, ValueError):
    """A structure, file or option that nnpot cannot use."""


class ModelFileError(InputError):
    """A model file that is missing, damaged or of an unknown format."""


class SimulationError(NNPotError, RuntimeError):
    """A simulation that cannot go on."""
