"""Looks after a site: the doctor checks it before its first night, and the janitor cleans up after dead runs."""
