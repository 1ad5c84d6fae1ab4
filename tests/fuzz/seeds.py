"""The inputs that each fuzz target starts from."""

import json
import random
import socket
import struct

import models
import numpy as np
from elftools.elf.elffile import ELFFile
from support import Assembler, plugin, r, ret
from support.llm import MIXED, record, shard
from support.messages import Side, varied_values

import pyruntime as rt
from pyruntime import _bytecode as bc
from pyruntime.isolation import _peer

TYPES = [
    "Tensor[(n, n * 2 + 1, ?), float32, dense, writable, device=cpu]",
    "tuple[Shape[(a // 2, a % 3 - b)], Shape[ndim=2], Tensor[(a, b)]]",
    "dict[str, list[int8 | float32 | bool | None]] | bytes | dtype | device | pointer",
    "pure (x: float = 1e3f, s: str = 'a\\n', t: uint16 = ..., *rest: Object[a.B]) -> (...) -> Any",
    "DTensor[Tensor[(4, 4), int64], mesh=(2, 2), placement=(0, replicated)]",
    "list[Tensor[ndim=1, dense, device=any] | Shape | Function | Object[C]]",
    "Tuple[Buffer[writable], Tuple[uint64, ...], Dict[str, List[Buffer | Enum[E]]]]",
    "(a: Enum[E] = ONE, *, b: uint64 = 0xffffffffffffffff) -> Tuple",
]

# Each describes 14 bytes of data.
HEADERS = [
    b'{"a":{"dtype":"F32","shape":[1,3],"data_offsets":[2,14]},'
    b'"a long name":{"dtype":"BF16","shape":[],"data_offsets":[0,2]}}  ',
    b'{"__metadata__":{"k":"\\n\\u00e9"},"\\ud83d\\ude00\xe2\x82\xac":{"shape":[2,14],"dtype":"F4",'
    b'"other":[-1.5e+3,true,false,null,{"x":[]}],"data_offsets":[0,14]},'
    b'"":{"dtype":"BOOL","shape":[9223372036854775807,0],"data_offsets":[14,14]}}',
]


def _noise(index, size):
    return random.Random(index).randbytes(size)


def _string(content):
    return struct.pack("<Q", len(content)) + content


def _payload(library):
    """The executable in a library that TVM exported."""
    _, rest = library.read_bytes().split(_string(b"relax.VMExecutable"), 1)
    return rest[8 : 8 + struct.unpack_from("<Q", rest)[0]]


def _program(*calls):
    """A function of one argument, in register 0. Call i leaves its result in register i + 1."""
    a = Assembler()
    steps = [a.call(i + 1, *call) for i, call in enumerate(calls)]
    return a.function("main", ["x"], *steps, ret(len(steps))).code.to_bytes()


def _loops_and_closures():
    a, vm = Assembler(), "vm.builtin."
    a.function("pair", ["x", "y"], a.call(2, vm + "make_tuple", r(0), r(1)), ret(2))
    a.function(
        "main",
        ["x"],
        a.call(0, vm + "copy", 3),
        a.call(1, vm + "make_closure", a.ref("pair"), r(0)),
        a.call(2, vm + "invoke_closure", bc.VM, r(1), r(2)),
        a.call(3, "pair", r(2), r(2)),
        a.call(0, "anyrt.compute_extent", "-", r(0), 1),
        bc.If(r(0), 2),
        bc.Goto(-4),
        a.call(4, vm + "register_py_func", "f", r(1)),
        a.call(5, vm + "make_tuple", r(3)),
        a.call(5, vm + "make_tuple", "f", r(5)),
        a.call(6, vm + "call_py_func", r(5)),
        a.call(7, vm + "tuple_getitem", r(6), 0),
        a.call(None, vm + "tuple_reset_item", r(6), 0),
        a.call(None, "relax.run.print", "{} {0}", r(7)),
        a.call(8, vm + "call_tir_dyn", a.ref("kernel"), r(0), rt.Shape([1, 2])),
        ret(6),
    )
    return a.code.to_bytes()


def programs():
    """Executables that call most of the builtins, and a function named `kernel`."""
    vm, sort, shape = "vm.builtin.", "tvm.contrib.sort.", rt.Shape([2, 16])
    f32, i32 = rt.DataType("float32"), rt.DataType("int32")
    counts = rt.get_function("vm.builtin.copy")(np.array([3, 1], np.int32))
    outputs = [
        (vm + "alloc_storage", bc.VM, rt.Shape([256]), 0, rt.DataType("uint8"), "global"),
        (vm + "alloc_tensor", r(1), 0, shape, f32),
        (vm + "alloc_tensor", r(1), 128, shape, i32),
    ]
    return [
        _loops_and_closures(),
        _program(
            *outputs,
            (sort + "sort", r(0), r(2), -1, 1),
            (sort + "argsort", r(0), r(3), 0, 0),
            (sort + "argsort_nms", r(0), counts, r(3), 1, 0),
            (sort + "topk", r(0), r(2), r(3), 16, 1, "both", 0),
        ),
        _program(
            *outputs,
            ("relax.run.unique", r(0), 1, 1, 1, 1, 0),
            ("relax.run.nonzero", r(3)),
            (vm + "debug_print", "here", r(2)),
            ("runtime.TVMTensorCreateView", r(0), rt.Shape([3]), i32, 4),
            (vm + "ensure_zero_offset", r(7)),
            (vm + "to_device", r(8), 1, 0),
            ("relax.run.assert_op", 0, "{}", r(9)),
        ),
        _program(
            (vm + "alloc_shape_heap", bc.VM, 2),
            (vm + "check_tensor_info", r(0), 2, f32, "x"),
            (vm + "match_shape", r(0), r(1), 2, 1, 0, 0, 16, "x"),
            (vm + "make_shape", r(1), 2, 0, 16, 1, 0),
            (vm + "reshape", r(0), r(4)),
            ("kernel", r(0), r(5), 1.5),
            (vm + "make_prim_value", r(1), 1, 0),
            (vm + "tensor_to_shape", counts),
            (vm + "shape_to_tensor", r(8)),
            (vm + "read_if_cond", r(9)),
            ("anyrt.cast", r(9), "Tensor[(n,), int64]", "y"),
        ),
    ]


def _blob(*modules):
    rows = len(modules) + 2
    tree = struct.pack(f"<{rows + 2}Q", rows, *[0] * rows, 0) + _string(b"_lib")
    return _string(tree + b"".join(_string(kind) + _string(body) for kind, body in modules))


def _manifest(library):
    """A plugin's symbols, as manifest.c reads them."""
    records = []
    with library.open("rb") as file:
        elf = ELFFile(file)
        for symbol in elf.get_section_by_name(".dynsym").iter_symbols():
            if not symbol.name.startswith("anyrt_") or symbol["st_shndx"] == "SHN_UNDEF":
                continue
            section = elf.get_section(symbol["st_shndx"])
            start = symbol["st_value"] - section["sh_addr"]
            is_read = section.name == ".rodata"
            content = section.data()[start : start + symbol["st_size"]] if is_read else b""
            records.append(symbol.name.encode() + b"\0" + content + b"\x1e")
    return b"".join(records)


def _message(value):
    """A worker's reply, as messages.py reads it."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        worker = Side(theirs, in_host=False)
        draft = worker._draft(worker.line, _peer.RETURN, 0, value, None)
    return bytes([_peer._HAS_TENSORS * draft.has_tensors]) + draft.body


def seeds(target):
    """A list of inputs."""
    if target == "manifest":
        wants = b"anyrt_plugin_version\x001.10\0\x1eanyrt_requires_1\0a>=1,<2\0\0b\0\x1e"
        return [_manifest(plugin("demo")) + wants, _manifest(plugin("tally"))]
    if target == "version":
        return [b"1.10.0\0codec >=1.9, <2, !=1.9.1", b"1.10\x001.9.999999999", b"0\0a-b_c"]
    if target == "messages":
        values = varied_values()
        return [_message(value) for value in (values, *values)]
    if target == "elf":
        libraries = (
            plugin("life", "-s", "-DVERSION=1"),
            plugin("demo", "-s"),
            plugin("tally", "-s", "-Os"),
            models.compiled("tiny_rnn_compiled"),
        )
        return [library.read_bytes() for library in libraries]
    if target == "blob":
        others = (b"cuda", b"ptx"), (b"const_loader", b"")
        return [_blob((b"relax.VMExecutable", code), *others) for code in programs()]
    if target == "executable":
        loops = bc.Goto(0), bc.If(r(0), 0)
        endless = [Assembler().function("main", [], loop, bc.Goto(-1)).code for loop in loops]
        return [
            *programs(),
            *(code.to_bytes() for code in endless),
            _payload(models.compiled("tiny_rnn_native")),
        ]
    if target == "weights":
        return [bytes([14]) + header for header in HEADERS]
    if target == "tensor_cache":
        other = shard(record("é", (), "bfloat16", 2, 1, "f32-to-bf16"), dataPath="a/b", nbytes=3)
        indices = {"records": [MIXED]}, {"metadata": {"a": [1.5, None]}, "records": [other] * 2}
        return [json.dumps(index).encode() for index in indices]
    if target == "type":
        return [text.encode() + b"\0" + _noise(i, 64) for i, text in enumerate(TYPES)]
    return [_noise(i, 128) for i in range(200)]
