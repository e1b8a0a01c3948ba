"""A layer whose output has NaN or infinity, where no error can be measured: does f16 overflow in the same tokens?"""

import torch

from ..findings import Cause
from .bench import Bench
from .experiment import shown
from .words import listed

F16_MAX = torch.finfo(torch.float16).max


def explain_nonfinite(bench: Bench) -> Cause:
    judged, timeline = bench.before.judged, bench.timeline
    is_broken = ~judged.dumped.values.isfinite().all(1)
    for scene in bench.scenes:
        tensors = [(f"the output of {scene.parts.name(each)}", rows) for each, rows in scene.right.outputs.items()]
        tensors[-1] = "the layer's output", tensors[-1][1]
        if (product := scene.right.inputs.get(scene.parts.down)) is not None:
            at = list(scene.right.outputs).index(scene.parts.down)
            tensors.insert(at, (f"the input of {scene.parts.name(scene.parts.down)}", product))
        for name, rows in tensors:
            peaks = rows[judged.dumped.slots].abs().amax(1)
            if ((overflows := peaks > F16_MAX) & is_broken).any():
                positions = listed("position", [timeline.positions[slot] for slot in judged.dumped.slots[overflows]])
                is_same = torch.equal(overflows, is_broken) and torch.equal(judged.wrong, is_broken)
                text = (
                    f"In layer {scene.index} {name} reaches {shown(float(peaks.max()))}, and f16 ends at 65,504. "
                    f"It overflows at {positions}, {'exactly' if is_same else 'which is not exactly'} where the run "
                    "has NaN or infinity."
                )
                return Cause("overflow", text, is_same, f"the type of {name}: it needs f32 or bf16")
    has_nan = bool(judged.dumped.values.isnan().any())
    text = (
        f"The layer makes {'NaN' if has_nan else 'infinity'} from a finite input. Where it does, none of its modules "
        "has an output that is too large for f16."
    )
    look_at = (
        "sums inside a kernel, a softmax that does not subtract its largest score, and memory that is never written"
    )
    return Cause("nan" if has_nan else "overflow", text, False, look_at)
