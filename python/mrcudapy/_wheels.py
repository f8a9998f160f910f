"""The bytes inside a wheel, for `GpuCode.read`. Nothing is extracted."""

import os
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO

MAX_SIZE = 16 << 30
MAX_RATIO = 100
"""Real wheels inflate to under ten times their size. Any may inflate to ALWAYS_ALLOWED."""
ALWAYS_ALLOWED = 256 << 20
BLOCK = 64 << 10
KEPT_BLOCKS = 64
STREAMS = 4
MAX_PASSES = 16

# What zipfile raises for damage, for encryption, and for features that it lacks.
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError)


class Member:
    """Reads at any offset of a member, which can only be inflated from its start.

    A few streams stay open at different places, so that going back seldom means starting again.
    """

    def __init__(self, wheel: zipfile.ZipFile, info: zipfile.ZipInfo) -> None:
        self.wheel, self.info = wheel, info
        self.streams: list[IO[bytes]] = []
        self.blocks: dict[int, bytes] = {}
        self.allowance = MAX_PASSES * (info.file_size + BLOCK)

    def stream_before(self, offset: int) -> IO[bytes]:
        # zipfile's other methods inflate without a limit, and no wheel uses them.
        if self.info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("it is not compressed as wheels are")
        self.streams.sort(key=lambda stream: stream.tell())
        if behind := [stream for stream in self.streams if stream.tell() <= offset]:
            return behind[-1]
        self.streams[STREAMS - 1 :] = []
        self.streams.append(self.wheel.open(self.info))
        return self.streams[-1]

    def block(self, start: int) -> bytes:
        if start not in self.blocks:
            stream = self.stream_before(start)
            for at in range(stream.tell(), start + 1, BLOCK):
                self.allowance -= BLOCK
                if self.allowance < 0:
                    raise ValueError("its parts are too scattered. Unpack it, and read the folder")
                self.blocks.pop(at, None)
                self.blocks[at] = stream.read(BLOCK)
                if len(self.blocks[at]) < min(BLOCK, self.info.file_size - at):
                    raise EOFError("it is cut short")
                if len(self.blocks) > KEPT_BLOCKS:
                    del self.blocks[next(iter(self.blocks))]
        return self.blocks[start]

    def read_at(self, offset: int, size: int) -> bytes:
        return b"".join(
            self.block(start)[max(offset - start, 0) : offset + size - start]
            for start in range(offset - offset % BLOCK, offset + size, BLOCK)
        )


def read_wheel(
    path: Path,
    read: Callable[[str, int, Callable[[int, int], bytes]], None],
    reject: Callable[[str, str], None],
) -> None:
    """Give each member to `read`, and whatever cannot be unpacked to `reject`, with the reason."""
    name = os.fsencode(path).decode(errors="replace")
    try:
        wheel = zipfile.ZipFile(path)
    except DAMAGE as error:
        reject(name, f"is cut short, or is not a wheel ({error})")
        return
    with wheel:
        limit = min(MAX_SIZE, max(ALWAYS_ALLOWED, MAX_RATIO * path.stat().st_size))
        if sum(info.file_size for info in wheel.infolist()) > limit:
            reject(name, f"inflates to more than {limit >> 20} MiB, the limit for its size")
            return
        for info in wheel.infolist():
            try:
                read(f"{name}/{info.filename}", info.file_size, Member(wheel, info).read_at)
            except DAMAGE as error:
                reject(f"{name}/{info.filename}", f"cannot be unpacked ({error})")
