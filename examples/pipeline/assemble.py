"""Join a C plugin and Silero in one program: python assemble.py FOLDER

FOLDER gets the three files that host.c loads: libaudio.so, silero.so and detect.vmexec.
"""

import shutil
import sys
from pathlib import Path

import pyruntime as rt
from pyruntime import program as P

HERE = Path(__file__).resolve().parent


def detector(silero: rt.Function) -> rt.Executable:
    @P.function(
        samples="Tensor[(n, 512), int16]",
        context="Tensor[(n, 64), float32]",
        state="Tensor[(2, n, 128), float32]",
        threshold=float,
    )
    def step(samples, context, state, threshold):
        outputs = "Tensor[(n, 576), float32]", context.ty
        window, context = P.call_kernel("audio.frame", samples, context, out=outputs)
        probability, state = P.call(silero, window, state)
        probability = P.reshape(probability, ["n"])
        speech = P.call_kernel(
            "audio.decide", probability, out="Tensor[(n,), bool]", scalars=[threshold]
        )
        return speech, probability, context, state

    return P.build(step)


def main(folder: Path) -> None:
    sys.path.insert(0, str(HERE.parent))
    import models

    folder.mkdir(parents=True, exist_ok=True)
    rt.load(shutil.copy(rt.build(HERE / "audio.c"), folder / "libaudio.so"))
    silero = rt.load(shutil.copy(models.compiled("silero"), folder / "silero.so"))
    program = detector(rt.VirtualMachine(silero)["main"])
    program.save(folder / "detect.vmexec")
    needs = [name for name in program.imports if not name.startswith(("vm.builtin.", "anyrt."))]
    print(f"Saved {folder / 'detect.vmexec'}, which calls {', '.join(needs)}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
