"""Thin adapters for torch, Paddle and Keras. Each module imports only its own framework."""
