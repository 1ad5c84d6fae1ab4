"""Export a model of one parallel kernel: python parallel_recipe.py FOLDER"""

import sys

import tvm
from tvm import relax, te

x = relax.Var("x", relax.TensorType((256, 1024), "float32"))
blocks = relax.BlockBuilder()
with blocks.function("main", [x]):
    blocks.emit_func_output(
        blocks.emit_te(
            lambda a: te.compute(a.shape, lambda i, j: te.exp(a[i, j])),
            x,
            primfunc_name_hint="grow",
        )
    )
schedule = tvm.s_tir.Schedule(blocks.get())
schedule.work_on("grow")
schedule.parallel(schedule.get_loops(schedule.get_sblock("compute"))[0])
tvm.compile(schedule.mod, "llvm").export_library(f"{sys.argv[1]}/parallel.so")
