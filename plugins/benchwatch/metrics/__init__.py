"""Reads what a trainer logged, and works out step time, throughput and MFU."""
