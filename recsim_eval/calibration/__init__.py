"""Fits a world so that its simulated log resembles a real one."""
