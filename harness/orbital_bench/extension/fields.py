"""Lets a suite, or another plugin's options, hold a plugin."""

from dataclasses import dataclass
from typing import Any

from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, core_schema

from orbital_bench.extension import registry


@dataclass(frozen=True)
class ByName:
    """`Annotated[Attack, ByName(Attack)]` reads `pgd` or `{name: pgd, steps: 20}`, and writes the latter."""

    kind: type

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(
            lambda spec: registry.create(self.kind, spec),
            serialization=core_schema.plain_serializer_function_ser_schema(lambda plugin: plugin.spec()),
        )

    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        plugins = registry.of_kind(self.kind)
        choices: list[JsonSchemaValue] = [{"enum": list(plugins)}]
        for name, plugin in plugins.items():
            options = dict(handler.resolve_ref_schema(handler(plugin.__pydantic_core_schema__)))
            options["properties"] = {"name": {"const": name}, **options.get("properties", {})}
            choices.append(options)
        return {"anyOf": choices}
