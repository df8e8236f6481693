"""The models that the applications of `ray.serve.llm` configure in a Serve config."""

import math
from collections.abc import Iterator

from pulumi_ray.formats.located import Located


def is_llm_application(application: Located) -> bool:
    return application.at("import_path").text.startswith("ray.serve.llm")


def llm_configs(applications: list[Located]) -> Iterator[Located]:
    """Yields each model's config that is written out, and not in a file."""
    for application in filter(is_llm_application, applications):
        arguments = application.at("args")
        single = map(arguments.at, ("llm_config", "prefill_config", "decode_config"))
        yield from (llm for llm in (*arguments.at("llm_configs").items, *single) if llm.entries)


def model_name(llm: Located) -> str:
    return f"the model {llm.at('model_loading_config', 'model_id').text}".strip()


def accelerator_type(llm: Located) -> str:
    named = llm.at("accelerator_type").text
    return "A10G" if named == "A10" else named  # as Ray does


def parallel_workers(llm: Located) -> int:
    """Returns over how many devices one replica of the model is spread."""
    engine = llm.at("engine_kwargs")
    return math.prod(engine.at(f"{way}_parallel_size").number(1) for way in ("tensor", "pipeline"))
