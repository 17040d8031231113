"""The base class of a notifier that another package adds."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from benchwatch.model.extensions import Extension
from benchwatch.notifications.digest import Message

__all__ = ["Message", "Notifier"]


class Notifier(Extension, ABC):
    """Sends digests to one channel. Its module is imported whenever the site is read, so it should import little."""

    def __init__(self, stored_settings: Any) -> None:
        self.stored_settings = stored_settings

    @abstractmethod
    def send(self, message: Message, context: Mapping[str, Any]) -> None:
        """Send one digest, or raise so that it is kept for a later try. `context` is that of the Airflow task."""
