"""A notifier for the site's `notify.logbook`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchwatch.model.fields import Location, Section
from benchwatch.notifications.notifier import Message, Notifier


class Logbook(Section):
    file: Location
    """The text file. Its folder must exist."""


class LogbookNotifier(Notifier):
    """Each digest is appended to a text file."""

    settings_model = Logbook
    settings: Logbook

    def send(self, message: Message, context: Mapping[str, Any]) -> None:
        with Path(self.settings.file).open("a", encoding="utf-8") as file:
            file.write(f"{message.title}\n{message.text}\n\n")
