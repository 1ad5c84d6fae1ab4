"""Compile FOLDER/distinct.so with TVM: python export.py FOLDER

The model uses `unique` and `shape_to_tensor`, which TVM's own runtime has only in Python.
"""

import sys
from pathlib import Path

import tvm
from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Distinct:
    @R.function
    def main(numbers: R.Tensor(("n",), "int64")):
        values = R.unique(R.abs(numbers))
        return (values, R.shape_to_tensor(R.shape_of(values)))


tvm.compile(Distinct, "llvm").export_library(str(Path(sys.argv[1], "distinct.so")))
