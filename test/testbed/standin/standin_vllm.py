"""A vLLM platform with no hardware, whose worker is in standin_vllm_worker."""

# The engine is not installed beside mypy.
# mypy: disable-error-code="import-not-found", allow-subclassing-any

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from vllm.platforms.interface import Platform, PlatformEnum

if TYPE_CHECKING:
    from vllm.config import VllmConfig


class StandInPlatform(Platform):
    """Looks like a CPU to PyTorch, and like a maker's plugin to vLLM."""

    _enum = PlatformEnum.OOT
    device_name = "cpu"
    device_type = "cpu"
    dist_backend = "gloo"
    device_control_env_var = "STANDIN_VISIBLE_DEVICES"

    @classmethod
    def import_kernels(cls) -> None:
        """Import none: the wheel's kernels need CUDA."""

    @classmethod
    def set_device(cls, device: torch.device) -> None:
        """Do nothing, as there is only one."""

    @classmethod
    def inference_mode(cls) -> torch.no_grad:
        """Return the mode that every device supports."""
        return torch.no_grad()

    @classmethod
    def check_and_update_config(cls, vllm_config: VllmConfig) -> None:
        """Choose the worker."""
        vllm_config.parallel_config.worker_cls = "standin_vllm_worker.StandInWorker"
