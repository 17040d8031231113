"""Lists an OCI registry's images, with their digests and build times."""
