"""Servers to test, and a client that shows their replies as they were sent."""
