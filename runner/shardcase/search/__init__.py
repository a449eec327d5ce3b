"""`sweep`: compile other strategies for a case's layers, and rank those that are legal.

The compiler alone decides what is legal and what it costs. Our arithmetic only lists candidates,
and our estimates only put them in order.
"""

from shardcase.search.ranking import SweepResult
from shardcase.search.slots import SweepError
from shardcase.search.start import CannotStart, check_case
from shardcase.search.sweeping import Sweep

__all__ = ["CannotStart", "Sweep", "SweepError", "SweepResult", "check_case"]
