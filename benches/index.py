"""Opening a large `.idx`, beside MXNet. Argument: the number of lines."""

import os
import sys
import time

import numpy as np

from harness import isolated, scratch, table, touch_memory


def private_memory():
    """Bytes that this process has written and shares with no other."""
    with open("/proc/self/smaps_rollup") as lines:
        return next(
            int(line.split()[1]) << 10 for line in lines if line.startswith("Private_Dirty")
        )


def measure(interface, folder, count, key):
    """Seconds to open and read one key, bytes a record, and a forked worker's bytes a record."""
    if interface == "MXNet":
        import mxnet as mx
    else:
        import recio
        import recio.mxnet as mx

    touch_memory(count * 150)
    before, start = private_memory(), time.perf_counter()
    if interface == "recio.Reader":
        read = recio.Reader(f"{folder}/a.rec").by_key
    else:
        read = mx.recordio.MXIndexedRecordIO(f"{folder}/a.idx", f"{folder}/a.rec", "r").read_idx
    assert read(key) == b"data"
    took, memory = time.perf_counter() - start, private_memory() - before
    receiver, sender = os.pipe()
    if os.fork() == 0:
        for _ in range(1000):
            read(key)
        os.write(sender, b"%d" % private_memory())
        os._exit(0)
    return took, memory / count, int(os.read(receiver, 99)) / count


def write_files(folder, keys):
    """A sparse `.rec` with face-sized gaps between offsets, of which only the first is read."""
    with open(f"{folder}/a.rec", "wb") as rec:
        rec.write(bytes.fromhex("0a23d7ce04000000") + b"data")
        rec.truncate(len(keys) * 7500)
    with open(f"{folder}/a.idx", "w") as idx:
        idx.writelines(f"{key}\t{n * 7500}\n" for n, key in enumerate(keys.tolist()))
    os.sync()


def main():
    count = int(sys.argv[1]) if sys.argv[1:] else 17_000_000
    orders = {
        "as in a face set": np.roll(np.arange(count), -1),
        "shuffled": np.random.default_rng(0).permutation(count),
    }
    rows = []
    for order, keys in orders.items():
        with scratch() as folder:
            write_files(folder, keys)
            results = {
                name: isolated(measure, name, folder, count, int(keys[0]), mxnet=name == "MXNet")
                for name in ("recio.Reader", "recio.mxnet", "MXNet")
            }
        for name, result in results.items():
            rows.append([order, name, *result, f"{results['MXNet'][0] / result[0]:.1f}x"])
    columns = ["keys", "", "seconds", "bytes a record", "more in a forked worker", "MXNet / this"]
    table(f"Opening a .idx of {count:,} lines", columns, rows)


if __name__ == "__main__":
    main()
