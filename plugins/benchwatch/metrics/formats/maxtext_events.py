"""MaxText's TensorBoard event files, read without TensorFlow."""

import struct
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import IO, Any

from benchwatch.metrics.formats.maxtext import OUTPUT, STEP_TIME, config_from, mark_ramp_up, step_from
from benchwatch.metrics.trace import Trace

EVENTS = replace(OUTPUT, name="maxtext-events")
HEADER = struct.Struct("<QI")
_CHECKSUM = struct.Struct("<I")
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
"""


@cache
def _event_class() -> Any:
    from google.protobuf import descriptor_pb2, message_factory, text_format

    schema = text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto())
    return message_factory.GetMessages([schema])["Event"]


def _checksum(data: bytes) -> int:
    import google_crc32c

    crc = int(google_crc32c.value(data))
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def is_record_header(header: bytes) -> bool:
    # The upper half of a length is zero, which spares text files the checksum.
    if len(header) != HEADER.size or any(header[4:8]):
        return False
    length, checksum = HEADER.unpack(header)
    return bool(length <= _MAX_RECORD_BYTES and checksum == _checksum(header[:8]))


def _events(file: IO[bytes], trace: Trace) -> Iterator[Any]:
    from google.protobuf.message import DecodeError

    while header := file.read(HEADER.size):
        damaged = f"the event file is damaged at byte {file.tell() - len(header)}"
        if len(header) == HEADER.size and not is_record_header(header):
            trace.problems.append(damaged)
            return
        payload = file.read(int.from_bytes(header[:4], "little"))
        checksum = file.read(_CHECKSUM.size)
        if len(checksum) < _CHECKSUM.size:
            trace.warnings.append("the last record of the event file is cut short")
            return
        if checksum != _CHECKSUM.pack(_checksum(payload)):
            trace.problems.append(damaged)
            return
        try:
            yield _event_class().FromString(payload)
        except DecodeError:
            trace.problems.append("its records are not TensorBoard events")
            return


def _scalar(value: Any) -> float | None:
    if value.HasField("scalar"):
        return float(value.scalar)
    if len(value.tensor.content) == 4:
        return float(struct.unpack("<f", value.tensor.content)[0])
    return float(value.tensor.floats[0]) if len(value.tensor.floats) == 1 else None


def read_events(file: IO[bytes], source: Path) -> Trace:
    trace = Trace(EVENTS, source)
    params: dict[str, str] = {}
    logged: list[tuple[int, dict[str, float | None]]] = []
    for event in _events(file, trace):
        for value in event.summary.values:
            tag = str(value.tag)
            if value.tensor.strings:
                params[tag.removesuffix("/text_summary")] = value.tensor.strings[0].decode(errors="replace")
            elif tag.startswith(("perf/", "learning/")):
                if not logged or logged[-1][0] != event.step or tag in logged[-1][1]:
                    logged.append((event.step, {}))
                logged[-1][1][tag] = _scalar(value)
    trace.config = config_from(params)
    trace.steps = [step_from(step, scalars) for step, scalars in logged if STEP_TIME in scalars]
    for step in trace.steps:
        step.config = trace.config
    mark_ramp_up(trace.steps)
    return trace
