"""VirtualLoss: the compiler knows a loss of this name, but the wheel does not define one.

It has a shape and a type, and no value.
"""

from typing import Any

from mindspore import ops


class VirtualLossGrad(ops.PrimitiveWithInfer):
    def __init__(self) -> None:
        super().__init__("VirtualLossGrad")

    def __infer__(self, operand: Any, _loss: Any, _slope: Any) -> dict[str, Any]:
        return {"shape": operand["shape"], "dtype": operand["dtype"], "value": None}


class VirtualLoss(ops.PrimitiveWithInfer):
    def __init__(self) -> None:
        super().__init__("VirtualLoss")

    def __infer__(self, operand: Any) -> dict[str, Any]:
        return {"shape": [1], "dtype": operand["dtype"], "value": None}

    def get_bprop(self) -> Any:
        return _backward


_gradient = VirtualLossGrad()


def _backward(operand: Any, loss: Any, slope: Any) -> tuple[Any]:
    return (_gradient(operand, loss, slope),)
