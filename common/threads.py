"""How many threads the layers and optimizers use. More than one needs the threadpoolctl package."""

from common._kernels.thread_count import set_thread_count, thread_count

__all__ = ["set_thread_count", "thread_count"]
