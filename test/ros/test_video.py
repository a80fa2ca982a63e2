"""H.264 and H.265 topics."""

import threading

import pytest
from recordings import encode_packets, find_nearest_index, make_panning_frames
from sensor_msgs.msg import CompressedImage
from std_msgs.msg import String

from geocue_core import Segmenter
from geocue_ros.node.camera import _TRANSPORT_TYPES
from geocue_ros.node.health import HealthMonitor
from geocue_ros.node.subscriptions import import_message_type
from geocue_ros.node.video import VideoDecoderThread

IMAGES = make_panning_frames(12)  # encoded with key frames at 0 and 8


@pytest.fixture
def segmented_indices(rig, monkeypatch):
    """The index in IMAGES of each frame that reaches inference."""
    indices, segment = [], Segmenter.__call__

    def record_index(self, rgb, **options):
        indices.append(find_nearest_index(rgb, IMAGES))
        return segment(self, rgb, **options)

    monkeypatch.setattr(Segmenter, "__call__", record_index)
    return indices


def create_compressed_image(header, packet):
    return CompressedImage(header=header, format="h264", data=packet)


def create_ffmpeg_packet(header, packet):
    packet_type = pytest.importorskip("ffmpeg_image_transport_msgs.msg").FFMPEGPacket
    return packet_type(header=header, width=64, height=48, encoding="libx264", data=packet)


def create_compressed_video(header, packet):
    video_type = pytest.importorskip("foxglove_msgs.msg").CompressedVideo
    return video_type(timestamp=header.stamp, frame_id=header.frame_id, format="h264", data=packet)


@pytest.mark.parametrize(
    ("codec", "topic", "create_message"),
    [
        ("libx264", "image/compressed", create_compressed_image),
        ("libx265", "image/compressed", create_compressed_image),
        ("libx264", "image/ffmpeg", create_ffmpeg_packet),
        ("libx264", "image/foxglove", create_compressed_video),
    ],
)
def test_every_packet_is_decoded_and_only_the_newest_frame_is_segmented(
    rig, blocked_inference, segmented_indices, codec, topic, create_message
):
    headers = [rig.create_header() for _ in range(7)]
    first, *others = map(create_message, headers, encode_packets(IMAGES[:7], codec))
    rig.embed_node()
    labels, camera = rig.subscribe("geocue/labels"), rig.create_publisher(topic, type(first), qos=20)
    camera.publish(first)
    rig.wait_until(blocked_inference.started.is_set)
    for message in others:
        camera.publish(message)
    rig.wait_for_status(frames_received="7", frames_skipped="5")
    blocked_inference.release.set()
    rig.wait_until(lambda: len(labels) == 2)
    assert segmented_indices == [0, 6]
    assert [message.header for message in labels] == [headers[0], headers[6]]


@pytest.mark.parametrize(("received", "expected"), [([3, 4, 5], []), ([0, 4, 5], [0])], ids=["late start", "loss"])
def test_the_node_reports_that_it_waits_for_a_key_frame(rig, segmented_indices, received, expected):
    packets = encode_packets(IMAGES)
    rig.embed_node()
    labels, camera = rig.subscribe("geocue/labels"), rig.create_publisher("image/compressed", CompressedImage)
    for index in received:
        camera.publish(create_compressed_image(rig.create_header(), packets[index]))
    rig.wait_for_status("Waiting for a key frame")
    rig.wait_for_status(frames_answered=str(len(expected)))
    rig.send_frame(camera, create_compressed_image(rig.create_header(), packets[8]), labels)
    assert segmented_indices[: len(expected) + 1] == [*expected, 8]
    rig.wait_for_status(frames_before_key_frame=str(len(received) - len(expected)))
    rig.wait_until(lambda: "key frame" not in rig.get_statuses()[-1]["message"])


def test_a_missing_message_package_is_named(rig, monkeypatch):
    monkeypatch.setitem(_TRANSPORT_TYPES, "ffmpeg", "std_msgs/msg/String")
    monkeypatch.setattr(
        "geocue_ros.node.subscriptions.import_message_type",
        lambda name: None if name.startswith("std_msgs") else import_message_type(name),
    )
    rig.node.create_publisher(String, "image/ffmpeg", 1)
    rig.embed_node(stale_after_s=0.1)
    assert "image/ffmpeg (published by" in rig.wait_for_status("Install the message package std_msgs")["message"]


def test_a_backlog_is_dropped_and_decoding_resumes_at_a_key_frame(monkeypatch):
    monkeypatch.setattr("geocue_ros.node.video._MAX_QUEUED_PACKETS", 2)
    messages = [CompressedImage(format="h264", data=packet) for packet in encode_packets(IMAGES)]
    indices, decoded, release = [], threading.Semaphore(0), threading.Event()

    def record_frame(frame, _):
        indices.append(find_nearest_index(frame.read(), IMAGES))
        decoded.release()
        release.wait()

    health = HealthMonitor(lambda _: None)
    decoder = VideoDecoderThread(health, record_frame)
    decoder.submit_packet(messages[0], 0)
    assert decoded.acquire(timeout=30)
    for message in messages[1:6]:
        decoder.submit_packet(message, 0)
    report = health.create_report()
    assert (report.values["frames_skipped"], "too slow" in report.problems[0].message) == ("3", True)
    release.set()
    assert decoded.acquire(timeout=30)
    assert decoded.acquire(timeout=30)
    while not decoded.acquire(timeout=0.1):
        decoder.submit_packet(messages[8], 0)
    decoder.close()
    assert indices[:4] == [0, 1, 2, 8]
