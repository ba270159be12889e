"""The settings that scripts written for ONNX Runtime pass. Few of them mean anything to Ingot."""

import enum
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ingot._errors import InvalidValue, UserError

CPU_PROVIDER = "CPUExecutionProvider"

Providers = Sequence[str | tuple[str, Mapping[Any, Any]]]
ProviderOptions = Sequence[Mapping[Any, Any]]


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True, kw_only=True)
class _Options:
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def _entry(self, key: str) -> str:
        if key not in self._entries:
            raise UserError(f"the options have no entry {key!r}")
        return self._entries[key]


@dataclass(slots=True, kw_only=True)
class SessionOptions(_Options):
    """`intra_op_num_threads` is the count of threads; 0 takes the CPUs that the process may use."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _sizes: dict[str, int] = field(default_factory=dict, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str, /) -> str:
        return self._entry(key)

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        """The session reports `size` in place of `name`. It still takes any size."""
        self._sizes[name] = size


@dataclass(slots=True, kw_only=True)
class RunOptions(_Options):
    """`terminate` refuses the calls that have yet to start."""

    terminate: bool = False
    only_execute_path_to_fetches: bool = False

    def add_run_config_entry(self, key: str, value: str, /) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str, /) -> str:
        return self._entry(key)


def get_available_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(level: int, /) -> None:
    """Ingot keeps no log."""


def check_settings(options: SessionOptions, model: str | os.PathLike[str] | bytes) -> None:
    """Most settings only tune ONNX Runtime. These few would change what a session does."""
    entries = options._entries
    for name, is_set in [
        ("SessionOptions.enable_profiling", options.enable_profiling),
        ("SessionOptions.optimized_model_filepath", options.optimized_model_filepath),
        ("ep.context_enable", entries.get("ep.context_enable") == "1"),
    ]:
        if is_set:
            warnings.warn(f"Ingot writes no file for {name}", stacklevel=3)
    if entries.get(key := "session.disable_cpu_ep_fallback") == "1":
        raise InvalidValue(f"{key} forbids the CPU, which is where a session runs")
    folder = entries.get(key := "session.model_external_initializers_file_folder_path")
    if (
        folder
        and not isinstance(model, bytes)
        and Path(folder).resolve() != Path(model).parent.resolve()
    ):
        raise InvalidValue(f"{key} is not supported; put the data in the model's folder")


def check_providers(providers: Providers | None, options: ProviderOptions | None) -> None:
    """Scripts list the providers that they would like, so a missing one is only a warning."""
    if providers is None:
        return
    if isinstance(providers, str) or not isinstance(providers, Sequence):
        raise InvalidValue(f"providers must be a list, such as [{CPU_PROVIDER!r}]")
    if options is not None and len(options) != len(providers):
        raise InvalidValue("provider_options must have a dict for each of the providers")
    for provider in providers:
        match provider:
            case str(name) | (str(name), Mapping()):
                if name != CPU_PROVIDER:
                    warnings.warn(f"Ingot has no {name!r}, and runs on the CPU", stacklevel=3)
            case _:
                raise InvalidValue(f"the provider {provider!r} must be a name, or (name, options)")
