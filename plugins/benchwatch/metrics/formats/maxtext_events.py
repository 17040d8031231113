"""MaxText's TensorBoard event files, read without TensorFlow."""

import re
import struct
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from typing import IO, Any

import google_crc32c

from benchwatch.metrics.formats.maxtext import OUTPUT, SCALARS, STEP_TIME, config_from, mark_ramp_up, step_from
from benchwatch.metrics.runs import split_runs
from benchwatch.metrics.trace import Step, Trace

EVENTS = replace(OUTPUT, name="maxtext-events", digits=8)
HEADER = struct.Struct("<QI")
# Only records that match this are decoded. The config is in text summaries, which name their plugin, `text`.
_WANTED = re.compile("|".join([*SCALARS, "text"]).encode())
_MAX_RECORD_BYTES = 2**30

# The part of TensorBoard's schema that scalars and text summaries use.
_SCHEMA = """
name: "benchwatch/event.proto"
message_type { name: "Tensor"
  field { name: "content" number: 4 type: TYPE_BYTES }
  field { name: "floats" number: 5 type: TYPE_FLOAT label: LABEL_REPEATED }
  field { name: "strings" number: 8 type: TYPE_BYTES label: LABEL_REPEATED } }
message_type { name: "Value"
  field { name: "tag" number: 1 type: TYPE_STRING }
  field { name: "scalar" number: 2 type: TYPE_FLOAT }
  field { name: "tensor" number: 8 type: TYPE_MESSAGE type_name: ".Tensor" } }
message_type { name: "Summary"
  field { name: "values" number: 1 type: TYPE_MESSAGE type_name: ".Value" label: LABEL_REPEATED } }
message_type { name: "Event"
  field { name: "step" number: 2 type: TYPE_INT64 }
  field { name: "summary" number: 5 type: TYPE_MESSAGE type_name: ".Summary" } }
message_type { name: "Batch"
  field { name: "events" number: 1 type: TYPE_GROUP type_name: ".Event" label: LABEL_REPEATED } }
"""
_GROUP_START, _GROUP_END = b"\x0b", b"\x0c"


@cache
def _batch_class() -> Any:
    from google.protobuf import descriptor_pb2, message_factory, text_format

    schema = text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto())
    return message_factory.GetMessages([schema])["Batch"]


def _checksum(data: bytes) -> int:
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


@lru_cache(maxsize=1024)
def record_length(header: bytes) -> int | None:
    """Return the length of the record that this header announces, or None if it is not a valid header."""
    if len(header) != HEADER.size:
        return None
    length, checksum = HEADER.unpack(header)
    return length if length <= _MAX_RECORD_BYTES and checksum == _checksum(header[:8]) else None


def _records(file: IO[bytes], trace: Trace) -> Iterator[bytes]:
    """Yield the records up to the first that is damaged or cut short, which is noted in the trace."""
    read = file.read
    while (length := record_length(header := read(HEADER.size))) is not None:
        payload, checksum = read(length), read(4)
        if checksum != _checksum(payload).to_bytes(4, "little"):
            is_cut, unused = len(checksum) < 4, HEADER.size + len(payload) + len(checksum)
            break
        yield payload
    else:
        is_cut, unused = len(header) < HEADER.size, len(header)
    if not is_cut:
        trace.problems.append(f"the event file is damaged at byte {file.tell() - unused}")
    elif unused:
        trace.warnings.append("the last record of the event file is cut short")


def _events(records: Iterator[bytes]) -> Iterator[Any]:
    """Decode the records in batches, which takes half the time. As protobuf groups they need no length prefixes."""
    while batch := (_GROUP_END + _GROUP_START).join(islice(records, 100)):
        yield from _batch_class().FromString(_GROUP_START + batch + _GROUP_END).events[:]


def _scalar(value: Any) -> float | None:
    if value.HasField("scalar"):
        return float(value.scalar)
    if len(value.tensor.content) == 4:
        return float(struct.unpack("<f", value.tensor.content)[0])
    return float(value.tensor.floats[0]) if len(value.tensor.floats) == 1 else None


def read_events(file: IO[bytes], source: Path) -> list[Trace]:
    """Return the runs in an event file. Damage becomes a problem of each run."""
    from google.protobuf.message import DecodeError

    trace, latest = Trace(EVENTS, source), 0
    logged: list[Step] = []
    params: dict[str, str] = {}
    scalars: dict[str, float | None] = {}

    def end_step() -> None:
        if STEP_TIME in scalars:
            logged.append(step_from(latest, scalars))
        scalars.clear()

    try:
        for event in _events(filter(_WANTED.search, _records(file, trace))):
            for value in event.summary.values[:]:  # Iterating over the container itself is slow.
                if (tag := value.tag) in SCALARS:
                    if event.step != latest or tag in scalars:
                        end_step()
                        latest = event.step
                    scalars[tag] = value.scalar or _scalar(value)
                elif value.tensor.strings:
                    params[str(tag).removesuffix("/text_summary")] = value.tensor.strings[0].decode(errors="replace")
    except DecodeError:
        trace.problems.append("its records are not TensorBoard events")
    end_step()
    trace.config = config_from(params)
    for each in logged:
        each.config = trace.config
    mark_ramp_up(logged)
    return split_runs(trace, logged)
