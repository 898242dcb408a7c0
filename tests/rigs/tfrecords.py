"""TFRecord files as the `tfrecord` package, which shares no code with ours, reads them."""

import io
import struct

from tfrecord import example_pb2
from tfrecord.writer import TFRecordWriter


def examples(data):
    """The features of each record, once both of its checksums hold."""
    file, found = io.BytesIO(data), []
    while length := file.read(8):
        assert file.read(4) == TFRecordWriter.masked_crc(length)
        payload = file.read(*struct.unpack("<Q", length))
        assert file.read(4) == TFRecordWriter.masked_crc(payload)
        features = example_pb2.Example.FromString(payload).features.feature
        assert set(features) == {"image", "size"}
        found.append((*features["image"].bytes_list.value, *features["size"].int64_list.value))
    return found
