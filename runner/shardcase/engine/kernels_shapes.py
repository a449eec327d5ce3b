"""ShapeCalc."""

from shardcase.evaluate.values import Obstacle


def shape_calc(node, operands):
    raise Obstacle("ShapeCalc")
