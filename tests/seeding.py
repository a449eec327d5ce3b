"""Makes each property test draw the same examples in every run."""

from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Hypothesis also draws the literals of each of our modules that is imported. Which those are
# depends on the tests that ran earlier in the process, and no setting turns this off.
providers.is_local_module_file = lambda path: False
