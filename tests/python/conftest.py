import os

from hypothesis import HealthCheck, settings
from support import SCALE

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime would send usage statistics

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=max(1, round(30 * SCALE)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
