"""A training step as a CUDA graph. A small network's step is a thousand tiny kernels, and launching them one by one
takes far longer than running them.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_CAPTURING = threading.Lock()  # starting a capture waits for the whole device, which would spoil another thread's


class Constants(TorchFunctionMode):
    """Keeps the tensors that are made from Python values, since a graph cannot copy from the host."""

    def __init__(self) -> None:
        super().__init__()
        self.made: dict[str, Tensor] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.tensor:
            return self._constant(*args, **kwargs)
        if func is Tensor.new_tensor:
            return self._constant(args[1], **{"dtype": args[0].dtype, "device": args[0].device} | kwargs)
        if func is Tensor.__getitem__:
            parts = args[1] if isinstance(args[1], tuple) else (args[1],)
            how = {"dtype": torch.long, "device": args[0].device}
            args = args[0], tuple(self._constant(part, **how) if isinstance(part, list) else part for part in parts)
        return func(*args, **kwargs)

    def _constant(self, values: Any, **how: Any) -> Tensor:
        if (key := repr([values.tolist() if hasattr(values, "tolist") else values, how])) not in self.made:
            self.made[key] = torch.tensor(values, **how)
        return self.made[key]


class CudaGraphStep:
    """Runs the first few calls plainly, captures the next, and from then on replays that with new numbers."""

    def __init__(self, generator: torch.Generator, plain_calls: int) -> None:
        self.generator, self.plain_calls, self.device = generator, plain_calls, generator.device
        self.stream, self.constants = torch.cuda.Stream(self.device), Constants()
        self.graph: torch.cuda.CUDAGraph | None = None
        self.numbers: list[Tensor] = []

    def __call__(self, work: Callable[..., Tensor], *numbers: float) -> Tensor:
        """`work` gets the numbers as tensors. It must run the same kernels each time, and never wait for them."""
        self.numbers = self.numbers or [torch.zeros((), device=self.device) for _ in numbers]
        for tensor, number in zip(self.numbers, numbers, strict=True):
            tensor.fill_(number)
        if self.plain_calls:
            self.plain_calls -= 1
            with self.aside(), self.constants:
                return work(*self.numbers)
        if self.graph is None:
            self.graph = torch.cuda.CUDAGraph()
            self.graph.register_generator_state(self.generator)
            capture = torch.cuda.graph(self.graph, stream=self.stream, capture_error_mode="thread_local")
            with _CAPTURING, self.aside(), capture, self.constants:
                self.result = work(*self.numbers)
        self.graph.replay()
        return self.result.clone()

    @contextmanager
    def aside(self) -> Iterator[None]:
        """On the stream that will be captured, to which autograd and cuBLAS tie what they first make."""
        usual = torch.cuda.current_stream(self.device)
        self.stream.wait_stream(usual)
        with torch.cuda.stream(self.stream):
            yield
        usual.wait_stream(self.stream)
