"""Edits a log without its key so that it still verifies, while its index tells another story."""

import zlib

from engine.forge import frame_bytes, split

LAYOUT, BLOCK_BYTES, OFFSET_IN_BLOCK = 5, 96, 24


def pad(log):
    """Makes a log large enough to get an index file when it is closed."""
    log.append({"tool": "filler", "args": {}} for _ in range(2100))


def plant(path, old, new):
    """Adds the frames again as a torn tail, with `new` for `old`, and points the index at them."""
    [segment], [run] = (path / "segments").iterdir(), path.glob("cache/*.run")
    genuine = segment.read_bytes()
    header, frames = split(genuine)
    assert len(old) == len(new)
    assert old in genuine
    salt = int.from_bytes(header[10:14])
    copies = (frame_bytes(salt, it[:76], it[80:-4].replace(old, new)) for it in frames)
    segment.write_bytes(genuine + b"?" + b"".join(copies))
    run.write_bytes(shifted(bytearray(run.read_bytes()), len(genuine) + 1 - len(header)))


def shifted(run, distance):
    def number(at, size=8):
        return int.from_bytes(run[at : at + size])

    def shift(at):
        run[at : at + 8] = (number(at) + distance).to_bytes(8)

    def close(start, end, salt):
        run[end : end + 4] = zlib.crc32(run[start:end], salt).to_bytes(4)

    footer = len(run) - 8 - number(len(run) - 8)
    tip = footer + 44
    end_offset = tip + 56 + 32 * number(tip).bit_count() + 68 + 12
    blocks = number(end_offset + 25)
    base_bytes = next(count for count in range(1, 11) if run[count] < 0x80)
    values = 1 + base_bytes + blocks * run[0]
    for block in range(blocks):
        shift(values + block * BLOCK_BYTES + OFFSET_IN_BLOCK)
    close(0, values + blocks * BLOCK_BYTES, number(footer, 4))
    shift(end_offset)
    close(footer, len(run) - 12, LAYOUT)
    return run
