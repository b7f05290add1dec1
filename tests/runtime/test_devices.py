import pytest
import torch

import xplain_i2i as xi
from xplain_i2i.runtime.devices import default_device, full_precision

HAS_NEWER_SWITCHES = hasattr(torch.backends, "fp32_precision")
SETTINGS = [
    "torch.backends.cudnn.allow_tf32",
    "torch.backends.cuda.matmul.allow_tf32",
    "torch.get_float32_matmul_precision()",
    "torch.backends.cudnn.conv.fp32_precision",
    "torch.backends.cuda.matmul.fp32_precision",
    "torch.backends.mkldnn.matmul.fp32_precision",
]


def read(setting):
    try:
        return eval(setting)
    except (RuntimeError, AttributeError):
        return "unreadable"


@pytest.fixture
def default_precision_afterwards():
    yield
    torch.backends.cudnn.allow_tf32 = True
    torch.set_float32_matmul_precision("highest")
    if HAS_NEWER_SWITCHES:
        torch.backends.fp32_precision = "none"
        torch.backends.cuda.matmul.fp32_precision = torch.backends.mkldnn.matmul.fp32_precision = "none"


@pytest.mark.parametrize(
    "choice",
    [
        "pass",
        "torch.set_float32_matmul_precision('medium')",
        "torch.backends.cuda.matmul.allow_tf32 = True",
        "torch.backends.cudnn.allow_tf32 = False",
        "torch.backends.fp32_precision = 'tf32'",
        "torch.backends.cuda.matmul.fp32_precision = 'tf32'",
        "torch.backends.cudnn.conv.fp32_precision = 'ieee'",
    ],
)
def test_tf32_is_off_inside_and_as_the_user_chose_afterwards(choice, default_precision_afterwards):
    if "fp32_precision" in choice and not HAS_NEWER_SWITCHES:
        pytest.skip("This torch has only the older flags.")
    exec(choice)
    before = [read(setting) for setting in SETTINGS]
    with full_precision():
        inside = [read(setting) for setting in SETTINGS]
        assert torch.compile(lambda x: x @ x, backend="eager")(torch.eye(2)).equal(torch.eye(2))
    assert inside == [False, False, "highest"] + 3 * ["ieee" if HAS_NEWER_SWITCHES else "unreadable"]
    assert [read(setting) for setting in SETTINGS] == before


def test_two_processes_cannot_share_one_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_RANK", "1")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert default_device() == "cuda:1"
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(xi.XplainError, match=r"2 processes but has 1 GPU.*--nproc-per-node 1"):
        default_device()
