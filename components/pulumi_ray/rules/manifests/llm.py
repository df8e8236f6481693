"""Rules for what a model of `ray.serve.llm` needs of its image and its GPUs."""

import re
from collections.abc import Iterator

from pulumi_ray.core.placeholders import holds_pending
from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.formats import llm
from pulumi_ray.formats.capacity import group_capacities
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.serve import ServeConfig
from pulumi_ray.upstream import gpus, images
from pulumi_ray.upstream.runtime_env import IMAGES, INSTALLERS

# A name like Qwen/Qwen2.5-72B-Instruct tells the billions of parameters.
_BILLIONS = r"(?i)[-_](\d{1,4}(?:\.\d)?)b(?![a-z0-9])"
_QUANTIZED = r"(?i)awq|gptq|gguf|fp[48]|int[48]|[48]-?bit|w[48]a|bnb|quant|gpt-oss"
_SMALLER_WEIGHTS = ("quantization", "cpu_offload_gb", "hf_overrides")
_BYTES_PER_PARAMETER = 2


@rule("llm-engine-missing", ServeConfig)
def llm_engine_missing(config: ServeConfig) -> Iterator[Problem]:
    """An application of `ray.serve.llm` gets vLLM, which `rayproject/ray` does not have."""
    groups = config.workload.groups
    if not groups or not all(images.published_name(g.image.text) == "ray" for g in groups):
        return
    if any(group.container.at(key) for group in groups for key in ("command", "args", "lifecycle")):
        return  # these may install it
    for application in config.applications:
        path = application.at("import_path")
        installs = any(application.find_all(*INSTALLERS, *IMAGES, "py_executable"))
        is_known = not holds_pending(application.value)
        if llm.is_llm_application(application) and is_known and not installs:
            yield warning(
                path.path,
                f"{path.text} needs vLLM, which the image rayproject/ray does not have, so the "
                "application would fail to start.",
                "Use an image of rayproject/ray-llm, or one of your own that has ray[llm].",
            )


@rule("llm-exceeds-gpu", ServeConfig)
def llm_exceeds_gpu(config: ServeConfig) -> Iterator[Problem]:
    """A model's GPUs have its `dtype`, and can hold its weights. The size is read from a name like
    `Qwen2.5-72B`, at two bytes a parameter unless the name or the engine says otherwise."""
    for model in llm.llm_configs(config.applications):
        possible = _possible_gpus(model, config)
        if not possible or holds_pending(model.value):
            continue
        engine, names = model.at("engine_kwargs"), listed(possible, "or")
        if engine.at("dtype").text == "bfloat16" and set(possible) <= set(gpus.WITHOUT_BFLOAT16):
            message = f"The {names} has no bfloat16, so vLLM would refuse to start."
            yield warning(engine.at("dtype").path, message, "Use float16, or a newer GPU.")
        source = model.at("model_loading_config", "model_source")
        size, workers = re.search(_BILLIONS, source.text), llm.parallel_workers(model)
        is_smaller = re.search(_QUANTIZED, source.text) or any(map(engine.at, _SMALLER_WEIGHTS))
        if not size or is_smaller or not set(possible) <= gpus.MOST_GIB.keys():
            continue
        needed = float(size[1]) * 10**9 * _BYTES_PER_PARAMETER / 2**30
        if 0 < (offered := workers * max(gpus.MOST_GIB[name] for name in possible)) < needed:
            yield warning(
                source.path,
                f"The weights of {llm.model_name(model)} take about {needed:.0f} GiB, and "
                f"{workers} x {names} have {offered} GiB, so it would run out of memory.",
                "Raise tensor_parallel_size, or use larger GPUs or a quantized model.",
            )


def _possible_gpus(model: Located, config: ServeConfig) -> list[str]:
    """Returns the models of GPU that it may run on, or nothing if it may be any."""
    if named := llm.accelerator_type(model):
        return [named]
    groups = group_capacities(config.workload)
    known = [group.gpu_models for group in groups if group.amount("GPU")]
    return sorted({name for models in known for name in models or ()}) if all(known) else []
