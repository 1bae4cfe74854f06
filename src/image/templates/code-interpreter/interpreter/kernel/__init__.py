"""What runs inside a Python context's own process."""
