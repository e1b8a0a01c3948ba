// A Llama decoder in f32, from the flat file that runner.py writes.

#ifndef LLMDUMP_STAND_IN_LLAMA_H
#define LLMDUMP_STAND_IN_LLAMA_H

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <fstream>
#include <numeric>
#include <string>
#include <vector>

using Row = std::vector<float>;
using Rows = std::vector<Row>;

struct Layer {
    Row attention_norm, query, key, value, out, mlp_norm, gate, up, down;
};

// One row for each token so far.
struct Cache {
    Rows keys, values;
};

// What a planted fault changes in one call of a layer.
struct Flaw {
    float mlp_factor = 1;
    bool has_stuck_position = false;
};

class Llama {
  public:
    explicit Llama(const std::string &path) {
        std::ifstream file(path, std::ios::binary);
        file.exceptions(std::ios::failbit);
        const auto read = [&file](std::size_t count) {
            Row values(count);
            file.read(reinterpret_cast<char *>(values.data()), static_cast<std::streamsize>(count * sizeof(float)));
            return values;
        };
        const Row header = read(9);
        const auto size = [&header](std::size_t index) { return static_cast<std::size_t>(header[index]); };
        width = size(1), heads = size(2), kv_heads = size(3), head_dim = size(4);
        epsilon_ = header[7], rope_base_ = header[8];
        const std::size_t queries = heads * head_dim * width, keys = kv_heads * head_dim * width, mlp = size(5) * width;
        table_ = read(size(6) * width);
        for (std::size_t layer = 0; layer < size(0); ++layer) {
            layers_.push_back({read(width), read(queries), read(keys), read(keys), read(queries), read(width), read(mlp),
                               read(mlp), read(mlp)});
        }
        norm_ = read(width);
        head_ = read(size(6) * width);
    }

    Row embedding(int token) const { return Row(&table_.at(token * width), &table_.at(token * width) + width); }
    Rows logits(const Rows &hidden) const { return multiplied(head_, normed(hidden, norm_)); }

    // `rows` follow the tokens in `cache`, and join it.
    void run_layer(std::size_t index, Rows &rows, Cache &cache, Flaw flaw) const {
        const Layer &layer = layers_.at(index);
        Rows input = normed(rows, layer.attention_norm);
        Rows queries = multiplied(layer.query, input), keys = multiplied(layer.key, input);
        const Rows values = multiplied(layer.value, input);
        for (std::size_t row = 0; row < rows.size(); ++row) {
            const std::size_t position = flaw.has_stuck_position ? 0 : cache.keys.size();
            rotate(queries[row], position);
            rotate(keys[row], position);
            cache.keys.push_back(keys[row]);
            cache.values.push_back(values[row]);
            queries[row] = attended(queries[row], cache);
        }
        add(rows, multiplied(layer.out, queries), 1);
        input = normed(rows, layer.mlp_norm);
        Rows gates = multiplied(layer.gate, input);
        const Rows ups = multiplied(layer.up, input);
        for (std::size_t row = 0; row < rows.size(); ++row) {
            std::transform(gates[row].begin(), gates[row].end(), ups[row].begin(), gates[row].begin(),
                           [](float gate, float up) { return gate / (1 + std::exp(std::min(-gate, 80.0F))) * up; });
        }
        add(rows, multiplied(layer.down, gates), flaw.mlp_factor);
    }

    std::size_t width, heads, kv_heads, head_dim;

  private:
    static float dot(const float *a, const float *b, std::size_t count) {
        return std::inner_product(a, a + count, b, 0.0F);
    }

    static Rows multiplied(const Row &matrix, const Rows &rows) {
        const std::size_t inputs = rows.front().size();
        Rows result(rows.size(), Row(matrix.size() / inputs));
        for (std::size_t output = 0; output < result.front().size(); ++output) {
            for (std::size_t row = 0; row < rows.size(); ++row) {
                result[row][output] = dot(&matrix[output * inputs], rows[row].data(), inputs);
            }
        }
        return result;
    }

    static void add(Rows &rows, const Rows &updates, float factor) {
        for (std::size_t row = 0; row < rows.size(); ++row) {
            std::transform(rows[row].begin(), rows[row].end(), updates[row].begin(), rows[row].begin(),
                           [factor](float value, float update) { return value + factor * update; });
        }
    }

    Rows normed(Rows rows, const Row &weights) const {
        for (Row &row : rows) {
            const float size = std::sqrt(dot(row.data(), row.data(), width) / static_cast<float>(width) + epsilon_);
            std::transform(row.begin(), row.end(), weights.begin(), row.begin(),
                           [size](float value, float weight) { return value / size * weight; });
        }
        return rows;
    }

    void rotate(Row &row, std::size_t position) const {
        const std::size_t half = head_dim / 2;
        for (std::size_t pair = 0; pair < half; ++pair) {
            const float angle = static_cast<float>(position) *
                                std::pow(rope_base_, -static_cast<float>(pair) / static_cast<float>(half));
            for (std::size_t at = pair; at < row.size(); at += head_dim) {
                const float first = row[at], second = row[at + half];
                row[at] = first * std::cos(angle) - second * std::sin(angle);
                row[at + half] = second * std::cos(angle) + first * std::sin(angle);
            }
        }
    }

    Row attended(const Row &query, const Cache &cache) const {
        Row result(query.size()), scores(cache.keys.size());
        for (std::size_t head = 0; head < heads; ++head) {
            const std::size_t own = head * head_dim, shared = head / (heads / kv_heads) * head_dim;
            std::transform(cache.keys.begin(), cache.keys.end(), scores.begin(), [&](const Row &key) {
                return dot(&query[own], &key[shared], head_dim) / std::sqrt(static_cast<float>(head_dim));
            });
            const float most = *std::max_element(scores.begin(), scores.end());
            std::for_each(scores.begin(), scores.end(), [most](float &score) { score = std::exp(score - most); });
            const float total = std::accumulate(scores.begin(), scores.end(), 0.0F);
            for (std::size_t token = 0; token < scores.size(); ++token) {
                for (std::size_t at = 0; at < head_dim; ++at) {
                    result[own + at] += scores[token] / total * cache.values[token][shared + at];
                }
            }
        }
        return result;
    }

    float epsilon_, rope_base_;
    Row table_, norm_, head_;
    std::vector<Layer> layers_;
};

#endif
