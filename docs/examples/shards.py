"""A map-style PyTorch Dataset over the shards that `mds pack` writes."""

import mmap
import os
import struct

from torch.utils.data import Dataset

HEADER = struct.Struct("<8sIIQQQ")
RECORD = struct.Struct("<QQQQIHH")
MAX_OPEN = 256  # shards that each process keeps open


class Shards(Dataset):
    """Item i is {"__key__": key, extension: bytes, ...}, or what transform makes of that."""

    def __init__(self, folder, transform=None):
        self.folder, self.transform, self.open = os.path.abspath(folder), transform, {}
        with open(os.path.join(self.folder, "index.bin"), "rb") as f:
            self.index = mmap.mmap(f.fileno(), 0, access=mmap.ACCESS_READ)
        magic, version, _, self.samples, files, name_bytes = HEADER.unpack_from(self.index)
        self.records = HEADER.size + 8 * (self.samples + 1)
        self.names = self.records + RECORD.size * files
        if (magic, version, len(self.index)) != (b"TRSHARDS", 1, self.names + name_bytes):
            raise ValueError(f"{folder}/index.bin is not a whole index of version 1")

    def __reduce__(self):
        # A spawned worker opens its own files. A forked one can share them: pread has no position.
        return type(self), (self.folder, self.transform)

    def __len__(self):
        return self.samples

    def __getitem__(self, i):
        i = range(self.samples)[i]
        sample = {}
        for row in range(*struct.unpack_from("<QQ", self.index, HEADER.size + 8 * i)):
            offset, length, _, at, shard, name_len, key_len = RECORD.unpack_from(
                self.index, self.records + RECORD.size * row
            )
            name = self.index[self.names + at : self.names + at + name_len]
            sample["__key__"] = os.fsdecode(name[:key_len])
            sample[os.fsdecode(name[key_len + 1 :])] = self.read(shard, offset, length)
        return self.transform(sample) if self.transform else sample

    def read(self, shard, offset, length):
        if shard not in self.open:
            if len(self.open) == MAX_OPEN:
                self.open.pop(next(iter(self.open))).close()
            self.open[shard] = open(os.path.join(self.folder, f"shard-{shard:06d}.tar"), "rb", 0)
        data = b""
        while len(data) < length:
            part = os.pread(self.open[shard].fileno(), length - len(data), offset + len(data))
            if not part:
                raise EOFError(f"{self.open[shard].name} is shorter than its index says")
            data += part
        return data
