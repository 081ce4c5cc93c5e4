"""Describe the hardware, without starting CUDA."""

import platform
import re
import subprocess
from pathlib import Path

import joblib
import psutil


def usable_cores() -> int:
    return joblib.cpu_count()


def gpu_description() -> str | None:
    """The first GPU, or None if the driver reports none."""
    query = ["nvidia-smi", "--query-gpu=name,memory.total,driver_version", "--format=csv,noheader", "--id=0"]
    try:
        answer = subprocess.run(query, capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return None
    name, memory, driver = answer.strip().rsplit(", ", 2)
    return f"{name}, {memory}, driver {driver}"


def description() -> str:
    gibibytes = psutil.virtual_memory().total / 2**30
    return (
        f"{_processor_name()}, {usable_cores()} logical cores, {gibibytes:.0f} GiB; "
        f"{gpu_description() or 'no GPU'}; {platform.system()} {platform.machine()}"
    )


def _processor_name() -> str:
    details = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", details.read_text()) if details.exists() else None
    return found[1] if found else platform.processor() or "unnamed processor"
