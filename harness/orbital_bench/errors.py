"""The two ways in which a command ends badly."""


class InputError(ValueError):
    """Something that the user gave is wrong. The message names the place, the cause and the remedy."""


class RunError(RuntimeError):
    """The input was valid, but the work failed."""


def refuse_newer(source: object, version: int, newest: int) -> None:
    """Every stored format carries a version."""
    if version > newest:
        raise InputError(
            f"{source} has format {version}, and this release reads up to {newest}; upgrade orbital-bench"
        )
