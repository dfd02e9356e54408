"""Writes ROOT/motion.lance: H.264 videos of a texture that drifts one way, labelled with the way.

Each row also says where its clips lie in the video, so that a trainer reads only those bytes.
"""

import argparse
import io
from pathlib import Path

import av
import lance
import numpy as np
import pyarrow as pa

VIDEOS, CLIPS_PER_VIDEO, CLIP_FRAMES, SIDE = 40, 8, 4, 32
STEPS = [(0, 2), (0, -2), (2, 0), (-2, 0)]  # right, left, down, up


def encode(texture: np.ndarray, step: tuple[int, int]) -> tuple[bytes, list[int]]:
    """A raw H.264 stream, and where its key frames are. Each begins a clip that decodes alone."""
    output = io.BytesIO()
    options = {"x264-params": f"keyint={CLIP_FRAMES}:scenecut=0:bframes=0:threads=1"}
    with av.open(output, "w", format="h264") as container:
        stream = container.add_stream("libx264", 24, options, width=SIDE, height=SIDE)
        for time in range(CLIPS_PER_VIDEO * CLIP_FRAMES):
            picture = np.roll(texture, (time * step[0], time * step[1]), (0, 1))
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "gray")))
        container.mux(stream.encode())
    video = output.getvalue()
    with av.open(io.BytesIO(video), "r", format="h264") as container:
        return video, [packet.pos for packet in container.demux() if packet.is_keyframe]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the folder that blobd will serve")
    path = parser.parse_args().root / "motion.lance"

    random = np.random.default_rng(0)
    labels = [i % len(STEPS) for i in range(VIDEOS)]
    videos, cuts = [], []
    for label in labels:
        coarse = random.integers(256, size=(SIDE // 4, SIDE // 4), dtype=np.uint8)
        video, starts = encode(coarse.repeat(4, 0).repeat(4, 1), STEPS[label])
        videos.append(video)
        cuts.append([*starts, len(video)])
    schema = pa.schema(
        [("label", pa.int64()), ("cuts", pa.list_(pa.int64())), lance.blob_field("video")]
    )
    table = pa.table([labels, cuts, lance.blob_array(videos)], schema=schema)
    lance.write_dataset(table, path, data_storage_version="2.2")
    print(f"wrote {VIDEOS} videos to {path}")


if __name__ == "__main__":
    main()
