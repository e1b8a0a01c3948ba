"""The catalogue. Each function gives those of its experiments that apply to a layer."""

from . import attention, cache, matrices, mlp, norms, numbers, residual, rope

# The second is tried only where nothing in the first reproduces the run, as it has many rows for each matrix.
CATALOGUES = (
    (
        rope.experiments,
        attention.experiments,
        cache.experiments,
        mlp.experiments,
        norms.experiments,
        residual.experiments,
        numbers.experiments,
    ),
    (matrices.experiments,),
)
