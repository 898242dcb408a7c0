"""Every provider, by the names that scenario files use. Nothing here imports a runtime."""

import importlib.util
import platform
import shutil
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import entry_points

from seatrial.core.config.settings import nearest
from seatrial.core.errors import SeatrialError
from seatrial.core.system.install_command import install_advice

__all__ = ["Provider"]

ENTRY_POINTS = "seatrial.providers"
COMMON_OPTIONS = ("device_type", "device_id", "device_vendor", "num_of_threads")


@dataclass(frozen=True)
class Provider:
    """`module` defines `devices(options)` and `load(request)`, as `interface` describes."""

    name: str
    module: str
    formats: tuple[str, ...] = ("transformers",)  # of transformers, gguf, onnx and openvino
    packages: tuple[str, ...] = ()
    extra: str = ""  # the pip extra that installs them
    program: str = ""
    options: tuple[str, ...] = ()  # the keys of `Config` that it uses, besides the common ones
    precisions: tuple[str, ...] = ()
    needs: str = ""  # the platform that it requires, if it has no module

    def absent_packages(self) -> str:
        names = (*self.packages, "transformers", "torch")
        if absent := [name for name in names if not importlib.util.find_spec(name)]:
            advice = f" {install_advice(self.extra)}" if self.extra else ""
            if "torch" in absent:
                advice = " docs/install.md says how to add torch."
            return f"{self.name} needs {' and '.join(absent)}.{advice}"
        return ""

    def lacking(self) -> str:
        """Why it cannot run here, as far as that is known without loading it."""
        if not self.module:
            return (
                f"{self.name} needs {self.needs}, and a runtime that Seatrial does not drive. "
                f"This machine runs {platform.system()}."
            )
        if self.program and not shutil.which(self.program):
            return f"{self.name} needs the program {self.program}, which is not on PATH."
        return self.absent_packages()


_LLAMA_CPP = Provider(
    "llama-cpp",
    f"{__package__}.llama_cpp",
    formats=("gguf",),
    packages=("gguf",),
    extra="llama-cpp",
    program="llama-server",
    options=("backend", "gpu_layers", "fa", "no_mmap"),
    precisions=("fp32", "fp16", "int8", "int4"),
)
LLAMA_BACKENDS = ("CUDA", "Metal", "Vulkan", "ROCm")
_BUILT_IN = (
    Provider(
        "PyTorch", f"{__package__}.pytorch", extra="pytorch", precisions=("fp32", "fp16", "bf16")
    ),
    Provider(
        "OrtGenAI",
        f"{__package__}.ort_genai",
        formats=("onnx",),
        packages=("onnxruntime_genai", "onnx_ir"),
        extra="ortgenai",
        precisions=("fp32", "fp16", "bf16", "int4"),
    ),
    Provider(
        "NativeOpenVINO",
        f"{__package__}.open_vino",
        formats=("openvino", "gguf"),
        packages=("openvino_genai", "gguf"),
        extra="openvino",
        options=("num_streams",),
        precisions=("fp16", "int8", "int4"),
    ),
    _LLAMA_CPP,
    *(replace(_LLAMA_CPP, name=backend) for backend in LLAMA_BACKENDS),
    Provider(
        "MLX",
        f"{__package__}.apple_mlx",
        packages=("mlx", "mlx_lm"),
        extra="mlx",
        precisions=("fp32", "fp16", "bf16"),
    ),
    Provider("WindowsML", "", needs="Windows"),
    Provider("NativeQNN", "", needs="Windows on Snapdragon"),
    Provider("OrtGenAI-RyzenAI", "", needs="Windows with an AMD NPU"),
    Provider("Diffusers", "", needs="an image model"),
)


def provider_names() -> list[str]:
    return [*(x.name for x in _BUILT_IN), *entry_points(group=ENTRY_POINTS).names]


@cache
def provider_named(name: str) -> Provider:
    """A plugin is loaded only when it is named, so a broken one does not affect the others."""
    wanted = name.strip().lower().replace("llama.cpp", "llama-cpp")
    for point in (x for x in entry_points(group=ENTRY_POINTS) if x.name.lower() == wanted):
        try:
            return replace(point.load(), name=point.name)  # type: ignore[no-any-return]
        except Exception as error:
            raise SeatrialError(f"The provider {point.value} does not load: {error}") from None
    if found := [provider for provider in _BUILT_IN if provider.name.lower() == wanted]:
        return found[0]
    names = provider_names()
    raise SeatrialError(
        f"Unknown provider '{name}'; the nearest is '{nearest(name, names)}' "
        f"(valid: {', '.join(names)})."
    )
