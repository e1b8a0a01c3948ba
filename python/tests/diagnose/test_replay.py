"""Faults in the embeddings, the layers and the head, and the forms that a run can have."""

import pytest
import torch
from conftest import tiny_model
from tiny_runs import LAYERS, PROMPT, TOKENS, Bench, Dumps, codes, evidence, faults, note, scale_mlp, steps_of

import llmdump
from llmdump_torch import Step, write_reference
from llmdump_torch._diagnose import diagnose
from llmdump_torch._hooks import find_layers
from llmdump_torch._tree import TokenAxis


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return Bench(tmp_path_factory.mktemp("bench"))


@pytest.fixture(scope="module")
def healthy(bench):
    return bench.run()


@pytest.fixture(scope="module")
def cached(bench):
    return bench.run(caches=True)


def test_a_fault_of_the_size_that_a_match_states_is_seen(bench, healthy):
    match = bench.diagnose(healthy)
    assert (match["verdict"], match["compared"]["layer_count"]) == ("match", LAYERS)
    assert 0 < match["logits"]["kl_mean"] <= match["logits"]["kl_max"]

    def disturbed(share):
        dumps, random = Dumps(healthy), torch.Generator().manual_seed(0)
        for step in range(5):
            (before, _), (after, axis) = (healthy["chunk_output", layer, "output", step] for layer in (2, 3))
            direction = torch.nn.functional.normalize(torch.randn(after.shape, generator=random), dim=-1)
            dumps["chunk_output", 3, "output", step] = (
                after + direction * share * (after - before).norm(dim=-1, keepdim=True),
                axis,
            )
        return faults(bench.diagnose(dumps))[:1]

    stated = next(row["smallest_fault"] for row in match["view"]["rows"] if row["chunk"] == 3)
    assert stated < 0.02
    assert disturbed(1.3 * stated) == [("layer", 3)]
    assert disturbed(0.3 * stated) == []


def test_a_second_fault_shows_too(bench):
    assert faults(bench.diagnose(bench.run(scale_mlp(1.1), [1, 4]))) == [("layer", 1), ("layer", 4)]


def test_lost_values_in_one_step_are_placed(bench):
    document = bench.diagnose(
        bench.run(lambda site: site.change_token(site.layer.down, lambda row: row[32:64].zero_()), [2])
    )
    first = document["first"]
    assert (first["step"], first["chunk"], first["positions"]) == (2, 2, [PROMPT + 1])
    assert first["token_ids"] == [TOKENS[PROMPT + 1]]
    assert "channels 32-63" in evidence(document)


def test_nan_is_blamed_on_the_layer_that_makes_it(bench):
    document = bench.diagnose(
        bench.run(lambda site: site.change_token(site.layer.down, lambda row: row.fill_(torch.nan)), [2])
    )
    assert faults(document) == [("layer", 2)]
    assert "NaN" in evidence(document)


def test_inner_tensors_name_the_first_wrong_operation(bench):
    def double_up(site):
        site.change_output(site.layer.up, lambda _, output: output * 1.2)

    document = bench.diagnose(bench.run(double_up, [3], inner=True))
    assert (document["first"]["name"], document["first"]["chunk"]) == ("mlp.up_proj", 3)


def test_another_tokens_embedding_is_found(bench, healthy):
    document = bench.diagnose(healthy.edited(("inputs", 0, "input_tokens", 1), lambda ids: ids + 1))
    assert (faults(document), document["first"]["positions"]) == ([("embeddings", None)], [PROMPT])


@pytest.mark.parametrize("weights", ["given", None])
@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda logits: logits.roll(1, -1), "throughout the vocabulary"),
        (lambda logits: logits.index_fill(-1, torch.arange(224, 256), 0), "to 255"),
        (lambda logits: logits[..., [0, 1, 77, *range(3, 77), 2, *range(78, 256)]], "token 2, token 77"),
    ],
)
def test_wrong_logits_are_the_heads(bench, healthy, change, said, weights):
    document = bench.diagnose(healthy.edited(("response", 0, "logits"), change), weights=weights and bench.weights)
    assert faults(document) == [("head", None)]
    assert said in evidence(document)


def test_log_probabilities_padding_and_banned_tokens_are_no_fault(bench, healthy):
    def as_a_runtime_may(logits):
        return torch.nn.functional.pad(logits.log_softmax(-1).index_fill(-1, torch.tensor([5]), -torch.inf), (0, 32))

    assert bench.diagnose(healthy.edited(("response", 0, "logits"), as_a_runtime_may))["verdict"] == "match"


@pytest.mark.parametrize("ends", [[1, 3, 5], [3, 5]])
def test_chunks_of_several_layers_are_inferred(bench, healthy, ends):
    assert bench.diagnose(healthy.in_chunks(ends))["verdict"] == "match"
    first = bench.diagnose(bench.run(scale_mlp(1.3), [4]).in_chunks(ends))["first"]
    assert (first["chunk"], first["layers"]) == (len(ends) - 1, [4, 5])


def test_a_mapping_gives_uneven_chunks(bench, healthy, tmp_path):
    (tmp_path / "map.toml").write_text("layers_per_chunk = [1, 4, 1]")
    assert bench.diagnose(healthy.in_chunks([0, 4, 5]), map=tmp_path / "map.toml")["verdict"] == "match"


def as_an_npu(dumps):
    """No embeddings, int16 with no scale, and the logits as the last chunk's output."""
    dumps = dumps.in_chunks([1, 3])
    for (kind, _, _, step), value in list(dumps.items()):
        if kind == "response":
            dumps["chunk_output", 2, "output", step] = value
    dumps = dumps.without(lambda kind, _, name, __: kind == "response" or name == "embeddings")
    for chunk, scale in enumerate((400, 250, 900)):
        dumps = dumps.edited(("chunk_output", chunk), lambda values, scale=scale: (values * scale).round().short())
    return dumps


def test_int16_chunks_with_scales_of_their_own(bench, healthy):
    match = bench.diagnose(as_an_npu(healthy))
    assert match["verdict"] == "match"
    assert "scales_fitted" in codes(match, "warnings")
    assert "2, 2, 2 layers" in note(match, "chunks_grouped")
    for layer, chunk in ((2, 1), (5, 2)):
        assert faults(bench.diagnose(as_an_npu(bench.run(scale_mlp(1.5), [layer]))))[0] == ("layer", chunk)


def test_a_run_that_ends_early_is_no_match(bench, healthy):
    cut = healthy.without(lambda kind, chunk, *_: kind == "response" or chunk > 2)
    assert codes(bench.diagnose(cut), "reasons") == {"layers_missing"}
    only_logits = healthy.without(lambda kind, *_: kind == "chunk_output")
    assert codes(bench.diagnose(only_logits), "reasons") == {"no_layer_compared"}


def test_a_bad_write_is_told_from_a_bad_read(bench, cached):
    assert bench.diagnose(cached)["verdict"] == "match"

    def lose_entry(site):
        site.change_token(site.layer.attention.v_proj, lambda row: row[64:].zero_())

    written = bench.diagnose(bench.run(lose_entry, [2], caches=True))
    first = written["first"]
    assert (faults(written), first["name"], first["step"]) == ([("layer", 2)], "v", 2)
    assert (first["positions"], first["heads"]) == ([PROMPT + 1], [1])

    def read_other_head(site):
        site.layer.kernel.kv_head = lambda head, *_: 1 - head

    read = bench.diagnose(bench.run(read_other_head, [2], caches=True))
    assert (faults(read), read["first"]["name"]) == ([("layer", 2)], "output")
    assert "the fault is in reading it or later" in evidence(read)


def test_an_entry_that_a_later_step_overwrites_names_that_step(bench):
    def overwrite(step, session):
        if step.number == 3:
            session.cache.layers[4].keys[0, 0, 5] = 0

    document = bench.diagnose(bench.run(caches=True, before_step=overwrite))
    first = document["first"]
    assert (first["chunk"], first["name"], first["step"], first["positions"]) == (4, "k", 3, [5])
    assert "written right" in evidence(document)


def test_caches_and_logits_alone_name_the_layer(bench, cached):
    def only_caches(dumps):
        return dumps.without(lambda kind, _, name, __: kind == "chunk_output" or name == "embeddings")

    assert bench.diagnose(only_caches(cached))["verdict"] == "match"
    assert faults(bench.diagnose(only_caches(bench.run(scale_mlp(1.5), [2], caches=True))))[0] == ("layer", 2)


def test_a_cache_in_an_unknown_form_is_left_out(bench, cached):
    for layer in range(LAYERS):
        cached = cached.edited(("cache", layer, "k"), lambda keys: keys.flip(-1))
    document = bench.diagnose(cached)
    assert document["verdict"] == "match"
    assert "unknown_cache" in codes(document, "warnings")


@pytest.mark.parametrize("context", ["caches", "earlier_tokens", None])
def test_a_run_that_starts_late(bench, cached, context):
    def late(dumps):
        dumps = dumps.without(lambda kind, _, __, step: step == 0 or (kind == "cache" and context != "caches"))
        if context == "earlier_tokens":
            dumps["inputs", 0, "earlier_tokens", 1] = torch.tensor([TOKENS[:PROMPT]]), TokenAxis(1, 0)
        return dumps

    document = bench.diagnose(late(cached))
    assert codes(document, "reasons") == (set() if context else {"late_start"})
    assert faults(document) == []
    if context:
        assert faults(bench.diagnose(late(bench.run(scale_mlp(1.3), [3], caches=True))))[0] == ("layer", 3)


def test_a_rejected_draft_is_replayed_too(bench):
    steps = [steps_of()[0], Step(1, PROMPT, (9, 8, 7)), Step(2, PROMPT + 1, (20,)), Step(3, PROMPT + 2, (21,))]

    def cut_cache(step, session):
        if step.number == 2:
            session.cache.crop(-2)
            del session._tokens[step.position :]

    dumps = bench.run(steps=steps, before_step=cut_cache)
    document = bench.diagnose(dumps)
    assert (document["verdict"], document["compared"]["token_count"]) == ("match", PROMPT + 5)
    first = bench.diagnose(dumps.edited(("chunk_output", 5, "output", 1), lambda rows: rows[0, 2].zero_()))["first"]
    assert (first["step"], first["positions"], first["token_ids"]) == (1, [PROMPT + 2], [7])


def test_a_context_shift_is_no_fault(bench):
    def shift(step, session):
        if step.number == 2:
            for layer in session.cache.layers:
                layer.keys, layer.values = layer.keys[:, :, 7:], layer.values[:, :, 7:]
            del session._tokens[:7]

    steps = [*steps_of(decoded=1), Step(2, 6, (20,)), Step(3, 7, (21,))]
    whole = bench.run(steps=steps, before_step=shift)
    for dumps in (whole, whole.without(lambda _, __, name, step: step < 2 and name != "input_tokens")):
        document = bench.diagnose(dumps)
        assert (faults(document), codes(document, "reasons")) == ([], {"context_shift"})
    assert faults(bench.diagnose(bench.run(scale_mlp(1.2), [3], steps=steps, before_step=shift))) == [("layer", 3)]


@pytest.mark.parametrize("name", ["context_shift", "unknown_context_shift"])
def test_a_shift_that_the_runtime_states_is_no_fault_where_the_first_layer_does_not_show_it(bench, name):
    def shift(step, session):
        if step.number == 2:
            session.cache.layers[3].values[:, :, :7] = 0

    dumps = bench.run(before_step=shift)
    assert faults(bench.diagnose(dumps)) == [("layer", 3)]
    dumps["inputs", 0, name, 2] = torch.tensor([1]), None
    document = bench.diagnose(dumps)
    assert (faults(document), codes(document, "reasons")) == ([], {"context_shift"})


@pytest.mark.parametrize("model_type", ["gpt2", "opt", "bloom", "mamba"])
def test_older_and_other_architectures(model_type, tmp_path):
    model = tiny_model(model_type, initializer_range=0.2)
    model.save_pretrained(tmp_path / "model")
    write_reference(model, steps := [Step(0, 0, (5, 6, 7, 8, 9)), Step(1, 5, (10,))], tmp_path / "healthy")
    for weights in find_layers(model)[1].parameters():
        weights.data *= 1.1
    write_reference(model, steps, tmp_path / "faulty")
    healthy, faulty = (diagnose(llmdump.open(tmp_path / run), tmp_path / "model") for run in ("healthy", "faulty"))
    assert (healthy["verdict"], faults(faulty)) == ("match", [("layer", 1)])


def test_a_likeliest_token_that_is_ruled_out_is_no_match(bench, healthy):
    def ban_likeliest(logits):
        return logits.scatter(-1, logits.argmax(-1, keepdim=True), -65504)

    assert codes(bench.diagnose(healthy.edited(("response", 0, "logits"), ban_likeliest)), "reasons") == {
        "masked_logits"
    }


def test_layers_that_show_only_in_the_logits(bench):
    def first_layer_only(dumps):
        return dumps.without(lambda kind, chunk, *_: kind == "chunk_output" and chunk > 0)

    faulty = first_layer_only(bench.run(scale_mlp(1.5), [4]))
    first = bench.diagnose(faulty)["first"]
    assert (first["stage"], first["chunk"], first["layers"]) == ("layer", None, [1, 5])
    assert bench.diagnose(faulty, weights=None)["verdict"] != "match"
