"""An app that knows only the library's path: app.py MODEL STEPS. It prints a hash of all its logits.

A step is [first position, tokens], or a text to write to the file of properties.
"""

import hashlib
import json
import os
import sys
from pathlib import Path

import numpy as np
import onnxruntime

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
options.register_custom_ops_library(os.environ["LLMDUMP_ONNXRUNTIME_OPS"])
session = onnxruntime.InferenceSession(sys.argv[1], options)
sizes = json.loads(Path(sys.argv[1]).with_name("genai_config.json").read_bytes())["model"]["decoder"]
names = [each.name for each in session.get_inputs() if each.name.startswith("past")]
digest = hashlib.sha256()
for step in json.loads(sys.argv[2]):
    if isinstance(step, str):
        Path(os.environ["LLMDUMP_PROPS"]).write_text(step)
        continue
    first, ids = step[0], np.atleast_2d(step[1])
    if first == 0:
        caches = [np.zeros((len(ids), sizes["num_key_value_heads"], 0, sizes["head_size"]), np.float32)] * len(names)
    inputs = {name: cache[:, :, :first] for name, cache in zip(names, caches, strict=True)}
    inputs |= {"input_ids": ids, "attention_mask": np.ones((len(ids), first + ids.shape[1]), np.int64)}
    if any(each.name == "position_ids" for each in session.get_inputs()):
        inputs["position_ids"] = first + np.indices(ids.shape)[1]
    logits, *caches = session.run(["logits", *(name.replace("past_key_values", "present") for name in names)], inputs)
    digest.update(logits.tobytes())
print(digest.hexdigest())
