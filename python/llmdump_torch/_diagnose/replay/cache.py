"""A layer's keys or values as the run dumped them, in Transformers' layout."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .arithmetic import LAYOUTS, Layout
from .comparison import cosine
from .dumps import Dumped


def as_rows(heads: Tensor) -> Tensor:
    return heads[0].transpose(0, 1).flatten(1).cpu()


@dataclass
class Cache:
    stored: Dumped
    is_value: bool
    layout: Layout = LAYOUTS[0]
    head_dim: int = 0

    def recognise(self, computed: Tensor, is_sound: Tensor) -> None:
        """Takes the layout in which the dump is most like `computed`. A wrong one leaves nothing alike."""
        if self.head_dim or self.stored.width != computed.shape[1] * computed.shape[3]:
            return
        self.head_dim = computed.shape[3]
        sound = self.stored.only(is_sound[self.stored.slots])
        wanted = as_rows(computed)[sound.slots]
        layouts = LAYOUTS if self.head_dim % 2 == 0 and len(wanted) else LAYOUTS[:1]
        self.layout = max(layouts, key=lambda layout: float(cosine(self.restore(sound, layout).values, wanted).sum()))

    def restore(self, dumped: Dumped, layout: Layout | None = None) -> Dumped:
        heads = dumped.values.unflatten(1, (-1, self.head_dim))
        return replace(dumped, values=(layout or self.layout).restore(heads, is_value=self.is_value).flatten(1))

    def read(self, computed: Tensor, wanted: Tensor) -> Tensor:
        """`computed`, with the run's own entries in the wanted slots."""
        if not self.head_dim:
            return computed
        taken = self.restore(self.stored.only(wanted[self.stored.slots] & self.stored.values.isfinite().all(1)))
        result = computed.clone(memory_format=torch.contiguous_format)
        result[0, :, taken.slots] = taken.values.unflatten(1, (-1, self.head_dim)).transpose(0, 1).to(result.device)
        return result
