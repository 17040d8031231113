"""One module a format. A text format is a `LineReader`, listed here."""

from benchwatch.metrics.formats.dllogger import DLLoggerFile, DLLoggerOutput
from benchwatch.metrics.formats.lines import LineReader
from benchwatch.metrics.formats.maxtext import MaxTextMetrics, MaxTextOutput
from benchwatch.metrics.formats.maxtext_events import EVENTS
from benchwatch.metrics.formats.megatron import MegatronOutput
from benchwatch.metrics.formats.nemo2 import NeMo2Output

LINE_READERS: list[type[LineReader]] = [
    MaxTextMetrics,
    DLLoggerFile,
    DLLoggerOutput,
    MegatronOutput,
    NeMo2Output,
    MaxTextOutput,
]

# Where one run was logged in several formats, the first has the most digits.
MOST_PRECISE_FIRST = [EVENTS, *(reader.format for reader in LINE_READERS)]
