"""Fast versions of the layers' operations. common.plain has the same ones, written plainly.

The layout. Callers see images as (N, C, H, W), but the images made here lie in memory as "rows":
(H, C, W, N). With the batch last, every copy moves long runs of values. With H first, the rows
under a filter are one block, which a matrix product can use without a copy. Any other layout is
accepted, and costs one copy.

The bands. Work is cut into bands of rows that are small enough to stay in the processor's cache.
Threads take bands one after another. Which thread takes a band never changes the result. No
function keeps anything between calls.
"""

from common._kernels.convolution import (
    convolve,
    convolve_backward,
    convolve_transposed,
    convolve_transposed_backward,
    transposed_shape,
)
from common._kernels.layout import Window, in_one_layout
from common._kernels.parallel import keep_memory, our_threads_only
from common._kernels.pooling import max_pool, send_to_max
from common._kernels.products import flatten, matmul
from common._kernels.recurrent import gru, lstm
from common._kernels.tokens import attention_weights, layer_norm, weighted_values
from common._kernels.upsampling import sum_blocks, upsample

__all__ = [
    "Window",
    "attention_weights",
    "convolve",
    "convolve_backward",
    "convolve_transposed",
    "convolve_transposed_backward",
    "flatten",
    "gru",
    "in_one_layout",
    "keep_memory",
    "layer_norm",
    "lstm",
    "matmul",
    "max_pool",
    "our_threads_only",
    "send_to_max",
    "sum_blocks",
    "transposed_shape",
    "upsample",
    "weighted_values",
]
