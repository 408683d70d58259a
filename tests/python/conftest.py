from hypothesis import HealthCheck, settings
from support import SCALE

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=max(1, round(30 * SCALE)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
