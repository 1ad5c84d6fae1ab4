"""JAX starts threads, which later tests must not fork beside, so it runs in another process."""

import re
import sys
from importlib.metadata import distribution

from support import ROOT, TESTS, run

ABI = ROOT / "pyruntime" / "adapters" / "native" / "xla_abi.h"
# For each of our structs: XLA's, and then XLA's names for our fields, in order.
STRUCTS = {
    "XlaExtension": "Extension_Base struct_size type next",
    "XlaVersion": "Api_Version struct_size extension_start major_version minor_version",
    "XlaMetadata": "Metadata struct_size api_version traits",
    "XlaMetadataExtension": "Metadata_Extension extension_base.struct_size extension_base.type "
    "extension_base.next metadata",
    "XlaErrorRequest": "Error_Create_Args struct_size extension_start message errc",
    "XlaApi": "Api struct_size extension_start api_version internal_api XLA_FFI_Error_Create",
    "XlaBuffer": "Buffer struct_size extension_start dtype data rank dims",
    "XlaText": "ByteSpan ptr len",
    "XlaScalar": "Scalar dtype value",
    "XlaValues": "Args struct_size extension_start size types args",
    "XlaAttributes": "Attrs struct_size extension_start size types names attrs",
    "XlaFrame": "CallFrame struct_size extension_start api ctx stage args rets attrs",
}
RESULTS = "XlaValues", "Rets struct_size extension_start size types rets"
# The other constants are dtypes.
CONSTANTS = {
    "MAJOR": ["API_MAJOR"],
    "FIRST_MINOR": [],
    "MINOR": [],  # a newer header may have a higher one
    "METADATA_EXTENSION": ["Extension_Metadata"],
    "EXECUTE": ["ExecutionStage_EXECUTE"],
    "BUFFER": ["ArgType_BUFFER", "RetType_BUFFER"],
    "SCALAR": ["AttrType_SCALAR"],
    "STRING": ["AttrType_STRING"],
    "UNKNOWN_ERROR": ["Error_Code_UNKNOWN"],
}


def test_the_cases_that_need_jax():
    done = run(sys.executable, "-m", "pytest", "-q", TESTS / "adapters" / "jax_cases.py", cwd=ROOT)
    assert re.search(r"^\d+ passed", done.stdout, re.M)


def test_our_declarations_agree_with_jaxlibs_header():
    text = ABI.read_text()
    bodies = dict(re.findall(r"typedef struct (\w+) \{(.*?)\n\}", text, re.S))
    assert bodies.keys() == STRUCTS.keys()
    claims = []
    for ours, listed in [*STRUCTS.items(), RESULTS]:
        theirs, *their_fields = f"XLA_FFI_{listed}".split()
        fields = re.findall(r"(\w+)(?:\)\(.*\))?[,;]", bodies[ours])
        for mine, other in zip(fields, their_fields, strict=True):
            claims.append(f"offsetof({ours}, {mine}) == offsetof({theirs}, {other})")
            claims.append(
                f"XLA_SIZE_THROUGH({ours}, {mine}) == XLA_SIZE_THROUGH({theirs}, {other})"
            )
    for name in re.findall(r"XLA_(\w+) = ", text):
        for other in CONSTANTS.get(name, [f"DataType_{name}"]):
            claims.append(f"(int)XLA_{name} == (int)XLA_FFI_{other}")
    source = f'#include <xla/ffi/api/c_api.h>\n#include "{ABI}"\n'
    source += "".join(f'static_assert({claim}, "{claim}");\n' for claim in claims)
    headers = distribution("jaxlib").locate_file("jaxlib/include")
    if "XLA_FFI_InternalExtension;" in (headers / "xla/ffi/api/c_api.h").read_text():
        source = source.replace("XLA_FFI_Extension_Base", "XLA_FFI_InternalExtension")  # renamed
    run("c++", "-fsyntax-only", "-xc++", "-isystem", headers, "-", input=source)
