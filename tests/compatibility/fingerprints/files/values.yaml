# Comments are not part of a fingerprint.
nodes: 2
