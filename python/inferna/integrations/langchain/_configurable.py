"""`configurable_fields` for a model that holds more than its fields."""

from functools import partial
from typing import Any

from langchain_core.runnables import (
    ConfigurableField,
    ConfigurableFieldMultiOption,
    ConfigurableFieldSpec,
    Runnable,
    RunnableConfig,
    ensure_config,
)
from langchain_core.runnables.configurable import RunnableConfigurableFields, make_options_spec
from langchain_core.runnables.utils import Input, Output, get_unique_config_specs

from ..._specs import TEXT


class Configurable(RunnableConfigurableFields[Input, Output]):
    """LangChain's own builds a model from its declared fields, which loses the rest and loads."""

    @classmethod
    def is_lc_serializable(cls) -> bool:
        return False

    @property
    def config_specs(self) -> list[ConfigurableFieldSpec]:
        declared, specs = type(self.default).model_fields, []
        for name, field in self.fields.items():
            if name in declared:
                annotation, description = declared[name].annotation, declared[name].description
            else:
                annotation, description = Any, TEXT.specs[name].doc
            specs.append(
                ConfigurableFieldSpec(
                    id=field.id,
                    name=field.name,
                    description=field.description or description,
                    annotation=field.annotation or annotation,
                    default=getattr(self.default, name, None),
                    is_shared=field.is_shared,
                )
                if isinstance(field, ConfigurableField)
                else make_options_spec(field, description)
            )
        return get_unique_config_specs(specs)

    def _prepare(
        self, config: RunnableConfig | None = None
    ) -> tuple[Runnable[Input, Output], RunnableConfig]:
        config = ensure_config(config)
        chosen, update = config.get("configurable", {}), {}
        for name, field in self.fields.items():
            if isinstance(field, ConfigurableField):
                if field.id in chosen:
                    update[name] = chosen[field.id]
            elif isinstance(field, ConfigurableFieldMultiOption):
                update[name] = [field.options[key] for key in chosen.get(field.id, field.default)]
            else:
                update[name] = field.options[chosen.get(field.id) or field.default]
        default: Any = self.default
        return (default._configured(update) if update else default), config

    def __getattr__(self, name: str) -> Any:
        # LangChain would bind to the default model, which no later configuration reaches.
        if name in ("bind_tools", "with_structured_output"):
            return partial(getattr(type(self.default), name), self)
        return super().__getattr__(name)
