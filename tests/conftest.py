import pytest

from emulator import KERNELS, Emulator
from gpuboost import devices
from gpuboost.model import batches
from gpuboost_kernels import compile_farm
from gpuboost_kernels.cpu import backend as cpu_backend

cpu_backend.ITEMS_PER_TASK = 4096  # so that threads share small tables too
batches.GPU_BATCHES = 2  # so that small tables take several batches on a GPU too
compile_farm.MOST_PROCESSES = 1  # the tests keep every core busy already

try:
    HAS_GPU = bool(devices.open_gpu(0))
except Exception:
    HAS_GPU = False

ARCHITECTURES = [(7, 5), (9, 0)]
GPUS = ["emulator", pytest.param("gpu", marks=pytest.mark.skipif(not HAS_GPU, reason="there is no GPU"))]


def select(kind, monkeypatch):
    """Yields the `device` parameter. Every kernel that ran on the emulator must also compile to cubins."""
    if kind == "emulator":
        monkeypatch.setattr(devices, "open_gpu", Emulator)
    known = set(KERNELS)
    yield "cpu" if kind == "cpu" else "cuda"
    for key in set(KERNELS) - known:
        for architecture in ARCHITECTURES:
            assert KERNELS[key][0].cubin(architecture).code.startswith(b"\x7fELF")


@pytest.fixture(params=GPUS)
def cuda(request, monkeypatch):
    """Makes device="cuda" (and "auto") the emulator, and then the real GPU if there is one."""
    yield from select(request.param, monkeypatch)


@pytest.fixture(params=["cpu", *GPUS])
def device(request, monkeypatch):
    yield from select(request.param, monkeypatch)


@pytest.fixture
def backend(device):
    backend = devices.backend_for(device, n_jobs=2)
    with backend.active():
        yield backend
