"""A measurement's conditions in words. measurements.csv keeps the keys that criteria use."""

from seatrial.core.config.units import format_bytes

_NAMES = {"side": "matrix side", "seconds": "duration", "gpus": "GPUs"}
_SIZES = ("_bytes", "_bytes_stdev", "transfer_size", "model_size", "shrink_to", "host_memory")


def in_words(key: str, value: object, separator: str = " ") -> str:
    """As `size 256 MiB`. Nothing is rounded, so that two conditions never read alike."""
    name, text = _NAMES.get(key, key), str(value)
    if isinstance(value, int | float) and not isinstance(value, bool):
        text = f"{value:,}"
        if key.endswith("_bytes"):
            name, text = key.removesuffix("_bytes"), _exact_size(value)
        elif key == "seconds":
            text += " s"
    return f"{name.replace('_', ' ')}{separator}{text}"


def setting_in_words(key: str, value: object) -> str:
    """A setting's value, as a campaign file could give it."""
    if value is None:
        return "left out"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | tuple):
        return f"[{', '.join(setting_in_words(key, x) for x in value)}]"
    if isinstance(value, int | float) and key.endswith(_SIZES):
        return _exact_size(value)
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _exact_size(size_bytes: float) -> str:
    for base in (1024, 1000):
        if any(size_bytes / base**power in range(1, 1000) for power in range(1, 5)):
            return format_bytes(size_bytes, binary=base == 1024)
    return f"{size_bytes:,} B"
