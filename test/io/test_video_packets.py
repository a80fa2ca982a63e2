from functools import cache
from types import SimpleNamespace

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recordings import encode_packets, find_nearest_index, make_panning_frames

from geocue_core import GeoCueError
from geocue_core.io.video_packets import PacketDecoder

IMAGES = make_panning_frames(24)
CODECS = ["libx264", "libx265"]


@cache
def get_packets(codec, parameters="bframes=0"):
    return encode_packets(IMAGES, codec, parameters)


def make_message(data, stamp_s=0):
    header = SimpleNamespace(stamp=SimpleNamespace(sec=stamp_s, nanosec=0), frame_id="camera")
    return SimpleNamespace(data=data, format="video", header=header)


def decode_packets(decoder, packets):
    """Return the index in IMAGES of each decoded frame."""
    frames = [frame for data in packets for frame in decoder.decode(make_message(data))]
    return [find_nearest_index(frame.read(), IMAGES) for frame in frames]


def decode_stream(packets):
    decoder = PacketDecoder()
    return decode_packets(decoder, packets) + [find_nearest_index(frame.read(), IMAGES) for frame in decoder.flush()]


@pytest.mark.parametrize("parameters", ["bframes=0", "bframes=3:b-adapt=0", "bframes=3:b-adapt=0:open-gop=1"])
@pytest.mark.parametrize("codec", CODECS)
def test_an_intact_stream_gives_every_frame_in_display_order(codec, parameters):
    assert decode_stream(get_packets(codec, parameters)) == list(range(24))


def decode_stamped_packets(packets, stamps_s):
    decoder = PacketDecoder()
    frames = [frame for pair in zip(packets, stamps_s, strict=True) for frame in decoder.decode(make_message(*pair))]
    return frames + decoder.flush()


@pytest.mark.parametrize("codec", CODECS)
def test_stamps_rise_if_reordered_packets_were_stamped_on_sending(codec):
    frames = decode_stamped_packets(get_packets(codec, "bframes=3:b-adapt=0"), range(24))
    assert [frame.message.header.stamp.sec for frame in frames] == list(range(24))


@pytest.mark.parametrize("first_packet_index", [0, 3])
@pytest.mark.parametrize("codec", CODECS)
def test_reordered_frames_keep_their_times_of_capture(codec, first_packet_index):
    packets = get_packets(codec, "bframes=3:b-adapt=0:open-gop=1")
    context, decoded = av.CodecContext.create({"libx264": "h264", "libx265": "hevc"}[codec], "r"), []
    for index, data in enumerate(packets):
        packet = av.Packet(data)
        packet.pts = index
        decoded += context.decode(packet)
    display_order = [frame.pts for frame in decoded + context.decode(None)]
    stamps_s = [display_order.index(index) for index in range(24)]

    frames = decode_stamped_packets(packets[first_packet_index:], stamps_s[first_packet_index:])
    assert len(frames) >= 16
    assert [frame.message.header.stamp.sec for frame in frames] == [
        find_nearest_index(x.read(), IMAGES) for x in frames
    ]


@pytest.mark.parametrize(("codec", "name"), [("libx264", "H.264"), ("libx265", "H.265")])
def test_a_late_start_waits_for_a_key_frame_and_reports_it(codec, name):
    decoder, packets = PacketDecoder(), get_packets(codec)
    assert decoder.waiting_reason is None
    assert decode_packets(decoder, packets[3:8]) == []
    assert "key frame" in decoder.waiting_reason
    assert decode_packets(decoder, packets[8:10]) == [8, 9]
    assert (decoder.waiting_reason, decoder.skipped_count, decoder.codec) == (None, 5, name)


@pytest.mark.parametrize("lost_index", [3, 8])
@pytest.mark.parametrize("codec", CODECS)
def test_an_unreported_loss_is_detected_and_no_frame_is_built_on_it(codec, lost_index):
    decoder, packets, key_index = PacketDecoder(), get_packets(codec), lost_index // 8 * 8 + 8
    assert decode_packets(decoder, packets[:lost_index] + packets[lost_index + 1 : key_index]) == [*range(lost_index)]
    assert "lost" in decoder.waiting_reason
    assert decode_packets(decoder, packets[key_index:]) == list(range(key_index, 24))
    assert decoder.skipped_count == key_index - lost_index - 1


def test_a_loss_is_detected_in_a_stream_with_scaling_matrices():
    packets = get_packets("libx264", "bframes=0:cqm=jvt")
    assert decode_stream(packets[:3] + packets[4:]) == [0, 1, 2, *range(8, 24)]


@pytest.mark.parametrize("codec", CODECS)
def test_a_reported_loss_waits_for_a_key_frame(codec):
    decoder, packets = PacketDecoder(), get_packets(codec)
    decode_packets(decoder, packets[:3])
    decoder.report_loss()
    assert decode_packets(decoder, packets[3:10]) == [8, 9]


def test_a_truncated_packet_waits_for_a_key_frame():
    packets = get_packets("libx264")
    assert decode_stream([*packets[:3], packets[3][: len(packets[3]) // 2], *packets[4:]]) == [0, 1, 2, *range(8, 24)]


def test_a_stream_without_key_frames_recovers_by_intra_refresh():
    indices = decode_stream(get_packets("libx264", "bframes=0:intra-refresh=1")[3:])
    assert len(indices) >= 8
    assert indices == list(range(24 - len(indices), 24))


@pytest.mark.parametrize(("codec", "slice_start"), [("libx264", b"\0\0\1\x65"), ("libx265", b"\0\0\1\x28")])
def test_parameter_sets_may_arrive_in_their_own_message(codec, slice_start):
    first, *rest = get_packets(codec)
    split = first.index(slice_start)
    assert decode_stream([first[:split], first[split:], *rest]) == list(range(24))


def test_the_codec_may_change():
    assert decode_stream(get_packets("libx264")[:8] + get_packets("libx265")[8:]) == list(range(24))


def test_another_codec_is_named():
    with pytest.raises(GeoCueError, match=r"'av1' is not H\.264 or H\.265"):
        PacketDecoder().decode(SimpleNamespace(data=b"\x12\0\x0a", encoding="av1", pts=0))


@pytest.mark.parametrize("codec", CODECS)
@given(garbage=st.lists(st.binary(min_size=1, max_size=40), max_size=4))
def test_decoding_resumes_after_arbitrary_nal_units(codec, garbage):
    packets = get_packets(codec)
    assert decode_stream([*packets[:2], *(b"\0\0\1" + unit for unit in garbage), *packets[16:]])[-8:] == [
        *range(16, 24)
    ]
