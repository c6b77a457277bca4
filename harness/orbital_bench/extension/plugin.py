"""What all six kinds of plugin share."""

from typing import Any, ClassVar

from orbital_bench.options import Options


class Plugin(Options):
    """A plugin's fields are its YAML options, its help text and its cache key.

    Its module is imported whenever the registry loads, so it imports torch and MNE inside its methods.
    """

    kind: ClassVar[str]
    name: ClassVar[str]
    libraries: ClassVar[tuple[str, ...]] = ()
    """Distributions that change its results though it does not import them. They join its cache key."""

    def spec(self) -> dict[str, Any]:
        """The plugin as a suite writes it, which is what `ob.create` takes."""
        return {"name": self.name, **self.model_dump(mode="json")}
