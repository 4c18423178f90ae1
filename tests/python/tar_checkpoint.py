"""A checkpoint as PyTorch 0.1 wrote them under Python 2. tests/parity has PyTorch read it too."""

import io
import struct
import tarfile


def _pickle(*opcodes):
    return b"\x80\2" + b"".join(opcodes) + b"."


def _text(text):
    return b"U" + bytes([len(text)]) + text.encode()


def _tensor(key, storage, shape, strides, offset):
    head = _pickle(b"(K%cK%c" % (key, storage), b"ctorch.cuda\nFloatTensor\nt")
    return head + struct.pack(f"<ii{2 * len(shape) + 1}q", len(shape), 77, *shape, *strides, offset)


_MEMBERS = {
    "sys_info": _pickle(b"}"),
    "pickle": _pickle(
        b"ccollections\nOrderedDict\n)R(",
        _text("weight") + b"ctorch.nn.parameter\nParameter\n)\x81(" + _text("3") + b"QNN\x88\x89tb",
        _text("view") + _text("4") + b"Qu",
    ),
    "tensors": _pickle(b"K\2") + _tensor(3, 1, (2, 2), (1, 2), 1) + _tensor(4, 2, (2,), (1,), 0),
    "storages": _pickle(b"K\1")
    + _pickle(b"(K\1", _text("cpu"), b"ctorch\nFloatStorage\nt")
    + struct.pack("<q5f", 5, *range(5))
    + _pickle(b"](K\2K\1K\3K\2ta"),
}


def _archive():
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for name in ("sys_info", "tensors", "storages", "pickle"):
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(_MEMBERS[name]), 0.5  # a fraction needs a pax header
            archive.addfile(member, io.BytesIO(_MEMBERS[name]))
    return stream.getvalue()


CHECKPOINT = _archive()
