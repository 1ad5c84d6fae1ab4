"""A default in C means what the compiler makes of the same text."""

# ruff: noqa: SIM905 (tables of source text read best as text)

import ctypes
import ctypes.util
import platform
import random

import pytest
from support import require

import pyruntime as rt
from pyruntime.types import FuncType, StringType, parse

HEADERS = "".join(f"#include <{name}.h>\n" for name in ["anyrt/plugin", "float", "limits", "math"])
STRINGS = [
    *r""""\033[0m" "\0" "\01" "\0012" "\1\12\123\377" "\08" "\x1b[0m" "\xff\x0041" """.split(),
    *r""""\a\b\e\f\n\r\t\v\?\\\"\'" "\u00e9\u20ac\U0001F600" "é" u8"é" "a,b)" GREETING""".split(),
    *[r'"a" "b"', r'"\x1" "b"', r'"\0" "1"', r'("a" u8"b")', '"a  b"', '""'],
]
INTEGERS = [
    *r"010 0x1F 0XfF 0b101 0 10u 1LL 7lu 0xFFFFFFFF 0xFFFFFFFFFFFFFFFF -1u -1ul".split(),
    *["-0x80000000", "-2147483648"],
    *r"'a' '\n' '\033' '\x7f' '\xff' '\'' '\0' ',' -'a' ~0 ~0u +1 (-1) true".split(),
    *"INT64_MAX INT64_MIN INT32_MIN UINT32_MAX UINT_MAX LLONG_MIN UINT64_C(5) CHAR_BIT".split(),
    *[
        "1 << 20",
        "4 * 1024 + 1",
        "-7 / 2",
        "-7 % 2",
        "1 | 6 ^ 3 & 5",
        "1u - 2",
        "- -1",
        "~0ul * ~0ul",
        "-8 >> 1",
    ],
]
REALS = [
    *"0.1 0.1f 0.1L 1.5f 1e3 1E-3F .5 5. 0x1p-3 0x1.8p1f 0x.1p4 -0.0 010 010.5 1e-320 10u".split(),
    *"FLT_MAX FLT_EPSILON DBL_MAX DBL_MIN DBL_EPSILON M_PI INFINITY -HUGE_VAL NAN 'a'".split(),
    *[
        "1.0 / 3",
        "1.0f / 3",
        "1 / 3",
        "2 * M_PI",
        "0.1f + 0.2",
        "(float)0.1",
        "1.00000005960464478f",
    ],
]
CASES = [
    *[("String", text) for text in STRINGS],
    *[("Int", text) for text in INTEGERS],
    *[("Float", text) for text in REALS],
    *[("Float32", text) for text in ["0.1", "0.1f", "1.00000005960464478L", "FLT_MIN"]],
    *[("Int32", text) for text in ["-0x80000000", "0xFFFFFFFF", "-1u"]],
    *[("UInt32", "-1"), ("UInt8", r"'\xff'"), ("Int8", r"'\200'")],
    *[("Bool", "true"), ("Bool", "false"), ("Pointer", "NULL"), ("Pointer", "0")],
]
CXX_CASES = [("Int", "1'000'000"), ("Pointer", "nullptr"), ("String", r'R"x(a\n)")x" "b"')]
C_TYPES = {"Int": "int64_t", "Float": "double", "Float32": "float", "Bool": "bool"}


def comparison(name, kind, text):
    """A function that tells whether its argument has the bytes that the compiler gives `text`."""
    if kind == "String":
        size = f"sizeof({text}) - 1"
        body = f"*result = x.size == {size} && !memcmp(x.data, {text}, x.size);"
    else:
        c_type = "void *" if kind == "Pointer" else C_TYPES.get(kind, f"{kind.lower()}_t")
        body = f"{c_type} c = ({c_type})({text}); *result = !memcmp(&x, &c, sizeof c);"
    return f"ANYRT_FUNCTION(Bool, {name}, ({kind}, x, {text})) {{ {body} return 0; }}\n"


def check_against_the_compiler(cases, path):
    names = [f"f{index}" for index in range(len(cases))]
    functions = "".join(comparison(name, *case) for name, case in zip(names, cases, strict=True))
    prelude = HEADERS + '#include <string.h>\n#define GREETING "hello" "\\041"\n'
    path.write_text(f"{prelude}{functions}ANYRT_PLUGIN(defaults, {', '.join(names)});", "utf-8")
    plugin = rt.load(rt.build(path, flags=["-O0", "-w"]))
    try:
        for name, case in zip(names, cases, strict=True):
            function = plugin[name]
            assert function(), case
            assert function(*function.type.defaults), case
            assert parse(str(function.type)) == function.type, case
    finally:
        rt.unload(plugin)


@pytest.mark.parametrize("compiler", ["cc", "c++", "clang", "clang++"])
def test_a_default_is_what_the_compiler_makes_of_it(compiler, tmp_path, monkeypatch):
    cxx = compiler.endswith("++")
    monkeypatch.setenv("CXX" if cxx else "CC", require(compiler))
    check_against_the_compiler(CASES + CXX_CASES * cxx, tmp_path / ("d.cc" if cxx else "d.c"))


def test_random_arithmetic_is_the_compilers_or_is_refused(tmp_path):
    rng = random.Random(0)
    leaves = "0 1 7 31 3u 5l 9ul 0x7fffffff 0x80000000 4294967296 'z' 0.1 2.5f".split()

    def expression(depth):
        if depth == 0:
            return rng.choice(["", "", "-", "~"]) + rng.choice(leaves)
        sign = rng.choice("+ - * / % << >> & | ^".split())
        text = f"{expression(depth - 1)} {sign} {expression(rng.randrange(depth))}"
        return rng.choice([text, f"({text})"])

    cases = []
    for text in (expression(rng.randint(1, 3)) for _ in range(500)):
        try:
            (value,) = parse(f"(Any = {text}) -> None").defaults
        except ValueError:
            continue
        if value == value:  # the sign of a NaN is not fixed
            cases.append(("Int" if isinstance(value, int) else "Float", text))
    assert len(cases) > 100
    check_against_the_compiler(cases, tmp_path / "random.c")


def load(declaration):
    return rt.load(rt.build(f"{HEADERS}{declaration} {{ return 0; }}\nANYRT_PLUGIN(one, f);"))


@pytest.mark.parametrize(
    ("kind", "text", "wanted"),
    [
        ("Int", "SOME_ENUMERATOR", "a constant made of literals"),
        ("Int", "sizeof(int)", "a constant made of literals"),
        ("Int", "1 < 2", "the end of a constant"),
        ("Int", "'ab'", "a character constant of one byte"),
        ("Int", "INT_MAX + 1", "arithmetic that does not overflow"),
        ("Int", "INT_MIN % -1", "arithmetic that does not overflow"),
        ("Int", "1.5", "a default of that type"),
        ("Float", "information", "a constant made of literals"),
        ("String", 'L"wide"', "a constant made of literals"),
        ("String", '"abc" + 1', "the end of a constant"),
    ],
)
def test_what_cannot_be_given_its_meaning_is_refused_by_name(kind, text, wanted):
    with pytest.raises(
        rt.LoadError, match=f"'f' is wrong: the default of 'x': .*expected {wanted}"
    ):
        load(f"ANYRT_FUNCTION(None, f, ({kind}, x, {text}))")


@pytest.mark.parametrize(
    "text",
    [
        *r""""\q" "\x" "\x100" "\400" "\u12" "\ud800" "\U00110000" "\ R"x(a)" (""".split(),
        *"08 0b2 0x 0x1.8 1e 1.5u 1uu 1lll 1_0 1/0 1<<32 ~1.0 -None 18446744073709551616".split(),
        "(" * 99 + "1" + ")" * 99,
    ],
)
def test_a_malformed_default_is_refused(text):
    with pytest.raises(ValueError, match="the default of 'x'"):
        parse(f"(x: Any = {text}) -> None")


@pytest.mark.parametrize(
    ("declaration", "value"),
    [
        ("ANYRT_FUNCTION(None, f, (Any, x, 'a'))", 97),
        ("ANYRT_FUNCTION(None, f, (String, x, 'a'))", "a"),
        ("""ANYRT_PACKED_FUNCTION(f, "(x: Any = 'a') -> None")""", "a"),
        # As ANYRT_FUNCTION of release 0.1 wrote them.
        ("""ANYRT_PACKED_FUNCTION(f, "(x: int = 'a') -> None")""", 97),
        (r'ANYRT_PACKED_FUNCTION(f, "(x: str = \"\\033[0m\") -> None")', "\033[0m"),
        ('ANYRT_PACKED_FUNCTION(f, "(x: int32 = -0x80000000) -> None")', -(2**31)),
    ],
)
def test_a_character_is_a_number_in_c_and_old_signatures_read_alike(declaration, value):
    plugin = load(declaration)
    assert plugin.f.type.defaults == (value,)
    rt.unload(plugin)


def test_a_python_default_survives_the_same_parser(register):
    text = "\0" + "12\x1b[0m\x7f\\u00e9é"
    assert register("defaults.text", lambda x=text: x)() == text
    declared = FuncType([StringType()], StringType(), defaults=[text])
    assert parse(str(declared)) == declared


def test_the_hosts_rounding_mode_changes_no_default():
    libm = ctypes.CDLL(ctypes.util.find_library("m"))
    upward = 0x800 if platform.machine() == "x86_64" else 0x400000
    libm.fesetround(upward)
    try:
        declared = parse("(rounded_upward: float = 0.3) -> None")
        assert libm.fegetround() == upward
    finally:
        libm.fesetround(0)
    assert declared.defaults == (0.3,)
