"""The two ways in which a command ends badly."""


class InputError(ValueError):
    """Something that the user gave is wrong. The message names the place, the cause and the remedy."""


class RunError(RuntimeError):
    """The input was sound, but the work failed."""
