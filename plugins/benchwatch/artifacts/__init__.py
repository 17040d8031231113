"""The artifact store, which keeps each run's files in a folder or under a prefix in Cloud Storage."""

from benchwatch.artifacts.folder import Folder
from benchwatch.artifacts.store import Store
from benchwatch.model.errors import InputError


def open_store(location: str) -> Store:
    if location.startswith("gs://"):
        from benchwatch.artifacts.gcs import Bucket

        return Bucket(location)
    if "://" in location:
        raise InputError(f"'{location}' is neither a folder nor like gs://bucket/prefix")
    return Folder(location)
