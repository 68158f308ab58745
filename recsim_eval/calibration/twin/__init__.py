"""Learns a twin from a real log: what is seen or picked, what attracts, and what pleases."""
