"""What a run says of the settings and types that it computed with. No file is needed to check them."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress

import gguf

from ..findings import Cause, Fault, Outcome, Remark
from ..original import FLOAT_TYPES, Original
from .causes import COARSE
from .layout import ARCHITECTURES, Converter
from .noise import error_share
from .schemes import SCHEMES, Requantized, fits
from .settings import SETTINGS, shown, stated_by

# The facts' names for GGUF's keys. These may differ within a model, so the config's value need only be one.
_ONE_OF = {
    "rope.dimension_count": "settings.rope_dimensions",
    "attention.layer_norm_rms_epsilon": "settings.norm_epsilon",
    "attention.layer_norm_epsilon": "settings.norm_epsilon",
    "attention.scale": "settings.attention_scale",
    "attention.sliding_window": "settings.window",
    "expert_used_count": "settings.experts_used",
}
_EXCEPTION = re.compile(r"(\S+) (\w+)(?: (\d{1,4}(?:[-,]\d{1,4})*))?")
# Two bits less than the rest of its kind. llama-quantize's mixes only give some layers more.
_COARSER = 3


def _numbers(facts: Mapping[str, str], name: str) -> list[float]:
    """Empty unless the fact lists them all."""
    try:
        return [float(word) for word in facts.get(name, "").split(",")]
    except ValueError:
        return []


def _is_among(value: float, others: list[float]) -> bool:
    return any(math.isclose(value, other, rel_tol=1e-5) for other in others)


def _compare(facts: Mapping[str, str], original: Original) -> Iterator[tuple[str, str, float | None, float]]:
    """For each setting that both state: its key, its fact, the run's value if that is wrong, and the right one."""
    wanted = stated_by(original.config)
    kind = wanted.get("rope.scaling.type")
    # The other kinds of scaling change the base.
    if kind in ("none", "linear", "yarn", "llama3", "longrope") and (bases := _numbers(facts, "settings.rope_base")):
        right = [wanted[key] for key in ("rope.freq_base", "rope.freq_base_swa") if key in wanted]
        wrong = [base for base in bases if not _is_among(base, right)]
        # A base that the run lacks is no fault by itself, as a config may give one for layers that the model has none
        # of. If a layer took the other base, its replay shows that.
        lacking = [base for base in right if not _is_among(base, bases)]
        yield "rope.freq_base", "settings.rope_base", wrong[0] if wrong else None, (lacking or right)[0]
    if kind in ("none", "linear", "yarn") and (scales := _numbers(facts, "settings.rope_scale")):
        factor = 1 if kind == "none" else wanted["rope.scaling.factor"]
        # Layers with a window are not scaled.
        right = [factor, 1] if "rope.freq_base_swa" in wanted or len(scales) > 1 else [factor]
        wrong = [1 / scale for scale in scales if scale and not _is_among(1 / scale, right)]
        yield "rope.scaling.factor", "settings.rope_scale", wrong[0] if wrong else None, factor
    is_uniform = not original.config.to_dict().keys() & {"per_layer_config", "global_head_dim", "qk_rope_head_dim"}
    for key, name in _ONE_OF.items():
        found = _numbers(facts, name)
        if found and isinstance(wanted.get(key), int | float) and (is_uniform or key != "rope.dimension_count"):
            yield key, name, None if _is_among(wanted[key], found) else found[0], wanted[key]


class StatedTypes(Requantized):
    """The original, with each matrix rounded to the type that the fact `weights.types` gives it."""

    def __init__(self, original: Original, facts: Mapping[str, str]) -> None:
        usual, *exceptions = facts.get("weights.types", "").split("; ")
        super().__init__(original, usual.upper())
        self.name = f"{original.name} rounded to the types that the run states"
        self.is_whole = "..." not in exceptions
        self._exceptions: dict[str, str] = {}
        for kind, type_name, ranges in (found.groups() for text in exceptions if (found := _EXCEPTION.fullmatch(text))):
            ends = [[int(end) for end in part.split("-")] for part in ranges.split(",")] if ranges else []
            names = [f"blk.{layer}.{kind}" for end in ends for layer in range(end[0], end[-1] + 1)] or [kind]
            self._exceptions |= {f"{name}.weight": type_name.upper() for name in names}
        stored = {*self._exceptions, *([] if original.config.tie_word_embeddings else ["output.weight"])}
        converter = Converter(
            original, ARCHITECTURES.get(facts.get("model.architecture", ""), gguf.MODEL_ARCH.LLAMA), stored
        )
        # GGUF's name for each matrix.
        self.names = {
            parameter: layout.names[0]
            for parameter in original.parameter_names
            if usual and self._is_matrix(parameter) and (layout := converter.layout(parameter))
        }

    def stated(self, parameter: str) -> str:
        return self._exceptions.get(self.names.get(parameter, ""), self.scheme)

    @property
    def can_round(self) -> bool:
        types = {self.stated(parameter) for parameter in self.names}
        return self.is_whole and bool(types - set(FLOAT_TYPES)) and types <= {"F32", *SCHEMES}

    def _scheme_for(self, parameter: str, width: int) -> str:
        stated = self.stated(parameter)
        return stated if stated not in SCHEMES or fits(width, stated) else "F16"

    def coarse(self) -> Iterator[tuple[str, int, str]]:
        """Each matrix that is much coarser than most of its kind, with its layer and a sentence."""
        kinds = defaultdict(list)
        for parameter, name in self.names.items():
            kinds[re.sub(r"\d+", "", name)].append(parameter)
        for parameters in kinds.values() if self.is_whole else ():
            ((usual, count),) = Counter(map(self.stated, parameters)).most_common(1)
            for parameter in parameters if count > 0.75 * len(parameters) else ():
                stated, layer, name = self.stated(parameter), self._original.layer_of(parameter), self.names[parameter]
                with suppress(KeyError):  # A type that is newer than we are.
                    if (
                        layer is not None
                        and stated not in FLOAT_TYPES
                        and error_share(stated) > _COARSER * error_share(usual)
                    ):
                        yield name, layer, f"{name} is {stated}, and most of its kind are {usual}"


def add_facts(
    facts: Mapping[str, str], original: Original, stored: Outcome, layer: Outcome, *, is_file_given: bool
) -> None:
    """A file that the user gave is what the stage `weights` is about, so then what replay finds goes first."""
    compared = list(_compare(facts, original))
    known = {fault.cause.code for fault in stored.faults if fault.cause}
    faults = []
    for key, name, found, right in compared:
        setting = SETTINGS[key]
        if found is not None and setting.code not in known:
            text = f"The run computed with {setting.meaning} as {shown(found)}, and the config has {shown(right)}."
            look_at = f"{key} in the model's file, and the runtime's options that override it"
            faults.append(
                Fault("weights", name, chunk=0, evidence=[text], cause=Cause(setting.code, text, True, look_at, found))
            )
    if is_file_given and layer.faults:
        stored.warnings += [Remark("wrong_setting", fault.evidence[0]) for fault in faults]
    elif faults:
        stored.faults[:0] = faults
        stored.summary = f"Of the {len(compared)} settings that the run states, {len(faults)} differ from the config."
    elif compared and not stored.is_checked:
        stored.summary += f" The {len(compared)} settings that the run states are the original's."
    if not stored.is_checked:
        _add_coarse(StatedTypes(original, facts), stored, layer)
    stored.is_checked |= bool(stored.faults)


def _add_coarse(types: StatedTypes, stored: Outcome, layer: Outcome) -> None:
    for index, (name, number, text) in enumerate(types.coarse()):
        if not index:
            stored.warnings.append(Remark(COARSE.code, f"{text}."))
        for fault in layer.faults:
            if fault.cause is None and fault.layers and fault.layers[0] <= number <= fault.layers[1]:
                fault.cause = Cause(COARSE.code, f"{text}.", False, f"the type that the quantizer gives {name}")
