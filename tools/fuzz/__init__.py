"""Malformed calls and damaged files, which may raise but not crash or hang."""
