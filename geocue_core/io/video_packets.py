"""Decodes an H.264 or H.265 topic packet by packet. The node and the bag reader share it."""

from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, cast

import av
import numpy as np

from geocue_core.common.errors import GeoCueError
from geocue_core.io.encodings import get_header, get_source_encoding
from geocue_core.io.image_codecs import MAX_PIXELS
from geocue_core.io.nal_units import (
    H264,
    HEVC,
    START_CODES,
    H264LossDetector,
    classify_packet,
    detect_codec,
    list_nal_headers,
    remove_hevc_sei,
)
from geocue_core.io.video_color import BT601, convert_to_rgb

_CODEC_NAMES = {H264: "H.264", HEVC: "H.265"}
_MAX_REORDERED_PACKETS = 32
_STARTED_LATE, _PACKET_LOST, _PACKET_CORRUPT = "the stream began after one", "a packet was lost", "a packet is corrupt"


@dataclass(frozen=True)
class DecodedFrame:
    """A decoded frame whose colour conversion is deferred, so that skipping it is cheap."""

    message: Any  # the packet whose header applies to it
    index: int  # its packet's index; where frames are reordered, the indices are reassigned so that they increase
    _frame: av.VideoFrame

    def read(self) -> np.ndarray:
        """Return the frame as uint8 RGB (H, W, 3). Any thread may call this."""
        # ffmpeg_image_transport, whose packets have a `pts`, encodes with BT.601 at every size and sets no tag.
        return convert_to_rgb(self._frame, BT601 if hasattr(self.message, "pts") else None)


class PacketDecoder:
    """Decodes the packets of one topic: CompressedVideo, FFMPEGPacket, or CompressedImage with a video payload.

    After a late start, a lost packet or a corrupt one, it returns no frames until the next key frame, because the
    frames in between would be built on missing references. Call `decode` and `report_loss` from one thread; any
    thread may read the attributes.

    Attributes:
        codec: "H.264" or "H.265", or None until a parameter set has arrived.
        skipped_count: The packets that gave no frame while the decoder waited for a key frame.
    """

    def __init__(self) -> None:
        self.codec: str | None = None
        self.skipped_count = 0
        self._context: av.VideoCodecContext | None = None
        self._loss_detector = H264LossDetector()
        self._pending: dict[int, Any] = {}  # messages by packet index, until their frames are output
        self._unassigned: deque[tuple[int, Any]] = deque()  # an index and its message for each pending packet
        self._recent_stamps_ns: deque[int] = deque(maxlen=_MAX_REORDERED_PACKETS + 2)
        self._packet_index = -1
        self._waiting_cause: str | None = _STARTED_LATE
        self._has_random_access_point = False

    @property
    def waiting_reason(self) -> str | None:
        """A sentence for diagnostics while the decoder waits for a key frame, otherwise None."""
        cause = self._waiting_cause
        if cause is None or self._packet_index < 0:
            return None
        return f"Waiting for a key frame of the {self.codec or 'H.264 or H.265'} stream: {cause}."

    def decode(self, message: Any, index: int | None = None) -> list[DecodedFrame]:
        """Decode the topic's next message.

        Args:
            message: The message.
            index: Its position in the topic, which must increase. By default the calls are counted from 0.

        Returns:
            The frames that became available, in display order: usually one.

        Raises:
            GeoCueError: The payload is not H.264 or H.265 in Annex B format.
        """
        self._packet_index = self._packet_index + 1 if index is None else index
        data = bytes(message.data)
        headers = list_nal_headers(data)
        if data and not data.startswith(START_CODES):
            raise GeoCueError(
                f"The packet of format {get_source_encoding(message)[:40]!r} is not H.264 or H.265 in Annex B format. "
                "Set the encoder to one of them, with start codes (byte-stream)."
            )
        # Publishers name encoders rather than codecs, or the wrong one, so the parameter sets decide.
        if (codec := detect_codec(headers)) and _CODEC_NAMES[codec] != self.codec:
            self._open_context(codec)
        if self._context is None:
            self.skipped_count += 1
            return []

        content, frames = classify_packet(self._context.name, headers), []
        if self._context.name == H264 and self._loss_detector.detect_loss(headers):
            frames = self._restart(_PACKET_LOST)
        self._has_random_access_point |= content.is_random_access
        # FFmpeg's H.264 decoder withholds frames until it has recovered, also by intra refresh. Its H.265 one may not.
        if not data or (self._context.name == HEVC and content.has_slice and not self._has_random_access_point):
            self.skipped_count += 1
            return frames
        if content.has_slice:
            self._pending[self._packet_index] = message
            self._unassigned.append((self._packet_index, message))
            self._recent_stamps_ns.append(get_header(message)[0])
            self._discard_pending(before=self._packet_index - _MAX_REORDERED_PACKETS)
        # With `explode`, a camera's malformed SEI would fail every H.265 frame.
        packet = av.Packet(remove_hevc_sei(data) or data if self._context.name == HEVC else data)
        packet.pts = self._packet_index
        try:
            decoded = self._context.decode(packet)
        except av.FFmpegError:
            # A packet of parameter sets alone is reported as an error, although they are stored.
            is_failure = content.has_slice and (self._waiting_cause is None or content.is_random_access)
            return frames + (self._restart(f"{_PACKET_LOST} or is corrupt") if is_failure else [])
        intact = self._collect_frames(decoded)
        if any(frame.is_corrupt for frame in decoded):
            self._reset(_PACKET_CORRUPT)
        return frames + intact

    def report_loss(self) -> None:
        """Wait for the next key frame, because the transport or a queue has dropped a packet."""
        if self._context is not None:
            self._reset(_PACKET_LOST)

    def flush(self) -> list[DecodedFrame]:
        """Return the frames held for reordering, at the end of the stream."""
        return self._restart(_STARTED_LATE)

    def _open_context(self, codec: str) -> None:
        self._context = cast(av.VideoCodecContext, av.CodecContext.create(codec, "r"))
        # Only with `explode` does the H.265 decoder report a missing reference frame.
        self._context.options = {"max_pixels": str(MAX_PIXELS), "err_detect": "explode" if codec == HEVC else "0"}
        self.codec, self._loss_detector = _CODEC_NAMES[codec], H264LossDetector()
        self._reset(_STARTED_LATE)

    def _restart(self, cause: str) -> list[DecodedFrame]:
        """Return the intact frames that the decoder still holds, and wait for a key frame."""
        frames = []
        if self._context is not None:
            with suppress(av.FFmpegError):
                frames = self._collect_frames(self._context.decode(None))
            self._reset(cause)
        return frames

    def _reset(self, cause: str) -> None:
        assert self._context is not None
        self._context.flush_buffers()
        self._discard_pending(before=self._packet_index + 1)
        self._waiting_cause, self._has_random_access_point = cause, False

    def _collect_frames(self, decoded: list[av.VideoFrame]) -> list[DecodedFrame]:
        """Pair frames with their messages, up to the first corrupt frame."""
        frames = []
        for frame in decoded:
            if frame.is_corrupt:
                break
            if frame.pts in self._pending:
                if frame.key_frame or self._waiting_cause is not None:
                    self._discard_pending(before=frame.pts)
                own_message, (index, oldest_message) = self._pending.pop(frame.pts), self._unassigned.popleft()
                frames.append(
                    DecodedFrame(oldest_message if self._is_stamped_on_sending() else own_message, index, frame)
                )
                self._waiting_cause = None
        return frames

    def _is_stamped_on_sending(self) -> bool:
        """Stamps that rise although frames are reordered are times of sending. They are reassigned like indices."""
        assert self._context is not None
        return self._context.has_b_frames and all(first <= second for first, second in pairwise(self._recent_stamps_ns))

    def _discard_pending(self, *, before: int) -> None:
        for index in [index for index in self._pending if index < before]:
            del self._pending[index]
            self._unassigned.popleft()
            self.skipped_count += 1
