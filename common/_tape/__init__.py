"""What `grad` needs to take a model: weights as tensors, and layers as operations."""
