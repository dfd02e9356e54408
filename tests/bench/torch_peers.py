"""What runs in a DataLoader's workers. Both sides turn a batch into one tensor in the same way."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from tests.bench.peers import Pylance


def as_is(data: memoryview | None, index: int) -> memoryview | None:
    return data


def collate(samples: Sequence[Any]) -> torch.Tensor:
    """One copy. In a worker it goes straight to shared memory, as torch's own collation does."""
    size = len(samples[0])
    if torch.utils.data.get_worker_info() is None:
        batch = torch.empty(len(samples) * size, dtype=torch.uint8)
    else:
        storage = torch.UntypedStorage._new_shared(len(samples) * size)
        batch = torch.empty(0, dtype=torch.uint8).set_(storage)
    memory = memoryview(batch.numpy())
    for i, sample in enumerate(samples):
        memory[i * size : (i + 1) * size] = sample
    return batch.view(len(samples), size)


class PylanceDataset(torch.utils.data.Dataset):
    """One call a batch, with the setting that the shared number `choice` names."""

    def __init__(self, settings: list[Pylance], choice: Any, requests: np.ndarray) -> None:
        self._settings, self._choice, self._requests = settings, choice, requests
        self._opened: Pylance | None = None

    def __len__(self) -> int:
        return len(self._requests)

    def __getitems__(self, indices: list[int]) -> list[bytes]:
        peer = self._settings[self._choice.value]
        if peer is not self._opened:
            self._opened, self._read = peer, peer.open()
        return peer.payloads(self._read(list(map(tuple, self._requests[indices].tolist()))))
