"""`orbital-bench doctor`."""

import json
from collections.abc import Iterator
from typing import Literal, get_args, get_origin

import click

from orbital_bench.cli.shared import json_option, plugin_option
from orbital_bench.errors import InputError

Finding = tuple[str, str, bool, str]
"""The kind of thing, its name, whether it can be used, and the details or the remedy."""


@click.command("doctor")
@plugin_option
@json_option
def command(as_json: bool) -> None:
    """List this machine's devices, runtimes and power sensors."""
    from orbital_bench.analysis.table import Table
    from orbital_bench.report.terminal import show

    findings = [*_devices(), *_runtimes(), *_problems()]
    if as_json:
        keys = ("kind", "name", "usable", "detail")
        click.echo(json.dumps([dict(zip(keys, finding, strict=True)) for finding in findings], indent=1))
        return
    rows = tuple((kind, name, "yes" if usable else "no", detail) for kind, name, usable, detail in findings)
    show([Table("doctor", "This machine", ("Kind", "Name", "Usable", "Detail"), rows)])


def _devices() -> Iterator[Finding]:
    from orbital_bench.deploy.board import cuda, host, power

    uuids: dict[str, str | None] = {"cpu": None}
    yield "device", "cpu", True, host.processor()
    try:
        name, uuids["cuda"] = cuda.gpu()
        yield "device", "cuda", True, name
    except InputError as error:
        yield "device", "cuda", False, str(error)
    if state := host.jetson_state():
        mode = state["power_mode"]
        yield "jetson", "power mode", mode is not None, mode or "nvpmodel is silent"
        yield "jetson", "clocks", state["fixed_clocks"] is not None, host.CLOCKS[state["fixed_clocks"]]
    for device, uuid in uuids.items():
        try:
            yield "sensor", device, True, power.sensor_for(uuid).source
        except power.NoSensor as reason:
            yield "sensor", device, False, str(reason)


def _runtimes() -> Iterator[Finding]:
    from orbital_bench.deploy.backend import Backend
    from orbital_bench.extension import registry

    for name, backend in registry.of_kind(Backend).items():
        choices = [
            (f"{name} ({choice})", {option: choice})
            for option, field in backend.model_fields.items()
            if option in ("device", "provider") and get_origin(field.annotation) is Literal
            for choice in get_args(field.annotation)
        ]
        for label, options in choices or [(name, {})]:
            try:
                platform = backend(**options).platform()
                detail = f"{platform.runtime}: {', '.join(platform.precisions)}"
                yield "backend", label, not platform.stand_in, detail + " (a stand-in)" * platform.stand_in
            except Exception as error:  # A broken install is what this command is for.
                yield "backend", label, False, str(error)


def _problems() -> Iterator[Finding]:
    from orbital_bench.extension import registry

    for problem in registry.installed().problems:
        yield "install", "plugin", False, problem
