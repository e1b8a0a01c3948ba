"""The figures of `llmdump diff` in NumPy, for two trees with the same steps and rows of f32. It gives no verdict."""

import json
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.float32]


def dots(a: Rows, b: Rows) -> Rows:
    sums: Rows = np.einsum("ij,ij->i", a, b)
    return sums


def lengths(rows: Rows) -> Rows:
    return np.sqrt(dots(rows, rows))


def unit_sums(rows: Rows, row_lengths: Rows) -> tuple[Rows, Rows]:
    units = rows / row_lengths[:, None]
    return units.sum(0), np.einsum("ij,ij->j", units, units)


def main(run: Path, reference: Path) -> None:
    steps = sorted(int(step.name) for step in (run / "inference").iterdir())
    layers = len(list((run / "inference/0").glob("chunk_*")))
    pairs, tensors = [], []
    error_in: Rows | float = 0.0
    right_in: Rows | float = 0.0
    for name in ["embeddings", *(f"chunk_{layer}/output" for layer in range(layers))]:
        dumps = [[np.load(tree / f"inference/{step}/{name}.npy") for step in steps] for tree in (run, reference)]
        starts = np.cumsum([0] + [len(dump) for dump in dumps[0][:-1]])
        ours, right = (np.concatenate(side) if len(side) > 1 else side[0] for side in dumps)
        error = ours - right
        energies = dots(ours, ours), dots(right, right), dots(error, error), dots(ours, right)
        our_energy, energy, error_energy, product = (np.add.reduceat(each, starts) for each in energies)
        cosines, sqnrs = product / np.sqrt(our_energy * energy), 10 * np.log10(energy / error_energy)
        largest = np.maximum.reduceat(np.abs(error).max(1), starts)
        for cosine, sqnr, most in zip(cosines.tolist(), sqnrs.tolist(), largest.tolist(), strict=True):
            pairs.append({"cosine": cosine, "sqnr_db": sqnr, "max_error": most})

        update, added = right - right_in, error - error_in
        update_length, added_length = lengths(update), lengths(added)
        weights = 1 / np.sqrt(update * update + (4 * update_length**2 / update.shape[1])[:, None])
        weighted_update, weighted_added = update * weights, added * weights
        direction = dots(weighted_update, weighted_added) / (lengths(weighted_update) * lengths(weighted_added))
        update_sum = (update / update_length[:, None]).sum(0)
        added_sum, by_channel = unit_sums(added, added_length)
        figures = {
            "error": np.median(np.sqrt(energies[2] / energies[1])),
            "update_error": np.median(added_length / update_length),
            "direction": np.median(direction),
            "sameness": (added_sum @ added_sum) / (update_sum @ update_sum),
            "channels": np.median(by_channel.reshape(-1, 32), axis=1).max() / np.median(by_channel),
        }
        tensors.append({key: float(value) for key, value in figures.items()})
        error_in, right_in = error, right
    print(json.dumps({"pairs": pairs, "tensors": tensors}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
