"""Recognises MindSpore's many ways of saying that the CPU can't run an operator."""

import re

_SIGNS = re.compile(
    "|".join(
        (
            r"[Tt]he kernel (\w+) unregistered",
            r"Unsupported op \[(\w+)\] on CPU",
            r"Create kernelmod for op (\w+) failed",
            r"Not found op \w+pyboost\d+(\w+)E on device CPU",
            r"Select CPU operator\[(\w+)\] fail",
            r"(\w+) does not support this kernel data type",
            r"CPU kernel op \[(\w+)\] resize failed",
            r"KernelMod Init Failed: (\w+)",
            r"'(\w+)' is not supported on this device",
            r"(\w+) only supports Ascend",
            r"Not implement exception|type_id:\d+ is invalid",
        )
    )
)
_OF_ONE_TYPE = re.compile(r"Unsupported data type|kernel data type|type_id:")


def missing_kernel(text: str, called: str = "an operator") -> str | None:
    """The operator that an error or a log says has no CPU kernel."""
    if not (found := _SIGNS.search(text)):
        return None
    name = next(filter(None, found.groups()), called)
    if "resize failed" in text:
        return f"{name} with these shapes"
    return f"{name} with these types" if _OF_ONE_TYPE.search(text) else name
