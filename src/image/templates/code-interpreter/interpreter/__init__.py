"""Runs code in persistent contexts, for clients of E2B's code interpreter protocol."""
