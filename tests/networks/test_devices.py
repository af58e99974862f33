import pytest
import torch

from increhar import IncreharError, Recognizer
from increhar.networks import devices


@pytest.fixture
def mock_gpu(monkeypatch):
    def patch_cuda(capability, architectures):
        return_values = {
            "is_available": True,
            "device_count": 1,
            "get_device_name": "Tesla",
            "get_arch_list": architectures.split(),
        }
        for name, value in (return_values | {"get_device_capability": capability}).items():
            monkeypatch.setattr(torch.cuda, name, lambda *_, value=value: value)
        devices._detect_default_device.cache_clear()

    yield patch_cuda
    devices._detect_default_device.cache_clear()


@pytest.mark.parametrize(
    ("capability", "architectures"), [((8, 9), "sm_75 sm_86"), ((13, 0), "sm_90a compute_120"), ((9, 4), "gfx942")]
)
def test_auto_selects_a_gpu_that_torch_has_kernels_for(mock_gpu, capability, architectures):
    mock_gpu(capability, architectures)
    assert devices.select_device("auto") == torch.device("cuda", 0)


@pytest.mark.parametrize("capability", [(6, 1), (7, 0), (11, 0)])
def test_a_gpu_without_kernels_falls_back_to_the_cpu_with_a_warning(mock_gpu, caplog, capability):
    mock_gpu(capability, "sm_75 sm_80 sm_100 sm_120 compute_120")
    assert devices.select_device("auto") == devices.select_device("auto") == torch.device("cpu")
    (message,) = caplog.messages
    assert "no kernels for the Tesla" in message and "Using the CPU" in message
    with pytest.raises(IncreharError, match=r"no kernels.*device=.cpu."):
        devices.select_device("cuda")


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError("CUDA out of memory."), RuntimeError("MPS backend out of memory (MPS allocated")]
)
def test_out_of_gpu_memory_suggests_the_cpu(cli, registry, monkeypatch, error):
    def raise_error(*_, **__):
        raise error

    monkeypatch.setattr(Recognizer, "rebuild", raise_error)
    result = cli("rebuild")
    assert result.exit_code == 1 and "--device cpu" in result.stderr


def test_an_apple_gpu_is_used_only_on_request(mock_gpu, monkeypatch):
    mock_gpu((0, 0), "")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert [devices.select_device(name).type for name in ("auto", "mps")] == ["cpu", "mps"]
