import importlib

import numpy as np
import pytest

from mahalo.rows import table
from mahalo.rows.kernels import account, dispatch

# No test's results may depend on when another process has compiled a loop.
account.waits = True


@pytest.fixture(autouse=True)
def fresh_account(monkeypatch):
    """Nor may the form of the kernels depend on the tests that ran before."""
    monkeypatch.setattr(account, "_saved", 0.0)
    monkeypatch.setattr(account, "_foreseen", 0.0)


@pytest.fixture
def rng():
    return np.random.default_rng(20270102)


@pytest.fixture(params=["portable", "compiled", "strict", "torch", "torch-cuda", "cupy"])
def backend(request, monkeypatch):
    """A function that turns a NumPy array into the input that reaches one form of the kernels."""
    if request.param in ("portable", "compiled"):
        # Small blocks, so that small data still crosses threads and block edges.
        monkeypatch.setattr(table, "_BLOCK_CELLS", 1 << 12)
        monkeypatch.setattr(table, "_SHARED_CELLS", 1 << 10)
        monkeypatch.setattr(dispatch, "SMALL_CELLS", 0 if request.param == "compiled" else np.inf)
        monkeypatch.setattr(account, "_foreseen", np.inf)
        return np.asarray
    if request.param == "strict":
        xp = importlib.import_module("array_api_strict")
        # NumPy cannot read from this device, so nothing can slip to the host unnoticed.
        return lambda values: xp.asarray(values, device=xp.Device("device1"))
    if request.param == "cupy":
        return pytest.importorskip("cupy").asarray
    torch = pytest.importorskip("torch")
    if request.param == "torch-cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    device = "cuda" if request.param == "torch-cuda" else "cpu"
    return lambda values: torch.asarray(np.array(values), device=device)
