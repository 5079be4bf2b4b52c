#include "backend/blob/pack.h"

#include "base/half.h"
#include "ir/schedule/cbuf.h"
#include "passes/graph/kernel_rows.h"

#include <math.h>

/* The least magnitude that becomes infinite in the type. */
static uint32_t overflow_bits(enum rk3588_precision precision) {
    if (precision == RK3588_FP16) return float_bits(65520.0f);
    return precision == RK3588_BF16 ? 0x7f7f8000 : float_bits(INFINITY);
}

/* The index of the first value that is NaN, infinite or too large; -1 if there is none. */
static int64_t find_unfit(const float *values, int64_t count, enum rk3588_precision precision) {
    int32_t limit = (int32_t)overflow_bits(precision), any = 0;
    for (int64_t i = 0; i < count; i++) any |= (int32_t)(float_bits(values[i]) & INT32_MAX) >= limit;
    for (int64_t i = 0; any && i < count; i++)
        if ((int32_t)(float_bits(values[i]) & INT32_MAX) >= limit) return i;
    return -1;
}

static void narrow_floats(const float *values, int64_t count, enum rk3588_precision precision,
                          uint16_t *halves) {
    if (precision == RK3588_BF16)
        for (int64_t i = 0; i < count; i++) halves[i] = bf16_from_float(values[i]);
    else
        for (int64_t i = 0; i < count; i++) halves[i] = f16_from_float(values[i]);
}

static bool write_part(struct packer *packer, const struct storage *storage, int64_t offset,
                       const void *bytes, int64_t size, struct piece_fault *fault) {
    fault->write_error = sink_write(
        packer->sink, packer->positions[storage->arena->index] + storage->offset + offset, bytes, size);
    return !fault->write_error;
}

static bool pack_integers(struct packer *packer, const struct piece *piece, struct piece_fault *fault) {
    const struct storage *storage = piece->storage;
    int32_t *integers = (int32_t *)VEC_RESERVE(&packer->pool, &packer->line, piece->count);
    storage->data->read_integers(storage->data, piece->first, piece->count, integers);
    if (storage->type == ORK_I32)
        return write_part(packer, storage, piece->first * 4, integers, piece->count * 4, fault);
    uint8_t *bytes = VEC_RESERVE(&packer->pool, &packer->narrow, piece->count);
    for (int64_t i = 0; i < piece->count; i++) bytes[i] = (uint8_t)integers[i];
    return write_part(packer, storage, piece->first, bytes, piece->count, fault);
}

static bool pack_floats(struct packer *packer, const struct piece *piece, struct piece_fault *fault) {
    const struct storage *storage = piece->storage;
    enum rk3588_precision precision = host_type_precision(storage->type);
    float *values = VEC_RESERVE(&packer->pool, &packer->values, piece->count);
    storage->data->read(storage->data, piece->first, piece->count, values);
    int64_t unfit = find_unfit(values, piece->count, precision);
    if (unfit >= 0) {
        *fault = (struct piece_fault){.index = piece->first + unfit, .value = values[unfit]};
        return false;
    }
    if (precision == RK3588_FP32)
        return write_part(packer, storage, piece->first * 4, values, piece->count * 4, fault);
    uint16_t *halves = (uint16_t *)VEC_RESERVE(&packer->pool, &packer->narrow, piece->count * 2);
    narrow_floats(values, piece->count, precision, halves);
    return write_part(packer, storage, piece->first * 2, halves, piece->count * 2, fault);
}

/* Rows of padded_channels, with zeros for all padding: two bytes an element for floats, one for both integer
 * types. */
static void narrow_kernels(struct packer *packer, const struct piece *piece, int64_t real) {
    const struct weights *weights = piece->storage->weights;
    int64_t padded = piece->count;
    bool floats = weights->precision == RK3588_FP16 || weights->precision == RK3588_BF16;
    int64_t row_bytes = weights->padded_channels * (floats ? 2 : 1), groups = weights_group_count(weights);
    uint8_t *rows =
        memset(VEC_RESERVE(&packer->pool, &packer->narrow, padded * row_bytes), 0, padded * row_bytes);
    float *scales = VEC_RESERVE(&packer->pool, &packer->scales, real * groups);
    for (int64_t kernel = 0; kernel < real; kernel++) {
        const float *values = packer->values.items + kernel * weights->channels;
        if (floats)
            narrow_floats(values, weights->channels, weights->precision,
                          (uint16_t *)(rows + kernel * row_bytes));
        else
            quantise_kernel(weights, piece->first + kernel, values, (int8_t *)rows + kernel * row_bytes,
                            scales + kernel * groups);
    }
}

/* One kernel's group of channels. The even int4 element is the low nibble. */
static uint8_t *pack_channel_group(enum rk3588_precision precision, const uint8_t *rows, int64_t element,
                                   uint8_t *out) {
    if (precision == RK3588_INT8) return mempcpy(out, rows + element, CHANNEL_GROUP);
    if (precision != RK3588_INT4) return mempcpy(out, rows + 2 * element, 2 * (size_t)CHANNEL_GROUP);
    for (int i = 0; i < CHANNEL_GROUP; i += 2)
        *out++ = (uint8_t)((rows[element + i] & 15) | rows[element + i + 1] << 4);
    return out;
}

/* Each slice of K is a block of its own: [kernel groups][channel groups][kernel][channel]. */
static bool write_slices(struct packer *packer, const struct piece *piece, struct piece_fault *fault) {
    const struct weights *weights = piece->storage->weights;
    int64_t part_start = piece->storage->first_kernel,
            part_kernels = weights_part_kernels(weights, part_start);
    uint8_t *packed = VEC_RESERVE(&packer->pool, &packer->packed,
                                  channel_bytes(weights->precision, piece->count * weights->slice));
    for (int64_t first = 0; first < weights->padded_channels; first += weights->slice) {
        int64_t channels = min_i64(weights->slice, weights->padded_channels - first);
        uint8_t *out = packed;
        for (int64_t group = 0; group < piece->count; group += weights->kernel_group)
            for (int64_t channel = first; channel < first + channels; channel += CHANNEL_GROUP)
                for (int64_t kernel = group; kernel < group + weights->kernel_group; kernel++)
                    out = pack_channel_group(weights->precision, packer->narrow.items,
                                             kernel * weights->padded_channels + channel, out);
        int64_t offset =
            channel_bytes(weights->precision, first * part_kernels + (piece->first - part_start) * channels);
        if (!write_part(packer, piece->storage, offset, packed, out - packed, fault)) return false;
    }
    return true;
}

/* An int8 value q goes in as q >> 4 and (q & 15) - 8, so the host has to add 8 times each weight back. */
static int32_t nibble_offset(const struct weights *weights, const int8_t *levels, int64_t group) {
    int64_t sum = 0, end = min_i64(weights->padded_channels, (group + 1) * weights->scale_group);
    for (int64_t channel = group * weights->scale_group; channel < end; channel++) sum += levels[channel];
    return (int32_t)(8 * sum);
}

static bool write_side_tables(struct packer *packer, const struct piece *piece, int64_t real,
                              struct piece_fault *fault) {
    const struct weights *weights = piece->storage->weights;
    uint32_t *line = VEC_RESERVE(&packer->pool, &packer->line, real);
    int64_t groups = weights_group_count(weights);
    for (int64_t group = 0; group < groups; group++) {
        int64_t offset = 4 * (group * weights->kernels + piece->first);
        if (weights->scales && weights->scales->arena) {
            for (int64_t kernel = 0; kernel < real; kernel++)
                line[kernel] = float_bits(packer->scales.items[kernel * groups + group]);
            if (!write_part(packer, weights->scales, offset, line, 4 * real, fault)) return false;
        }
        if (weights->offsets && weights->offsets->arena) {
            for (int64_t kernel = 0; kernel < real; kernel++)
                line[kernel] = (uint32_t)nibble_offset(
                    weights, (const int8_t *)packer->narrow.items + kernel * weights->padded_channels, group);
            if (!write_part(packer, weights->offsets, offset, line, 4 * real, fault)) return false;
        }
    }
    return true;
}

static bool pack_weights(struct packer *packer, const struct piece *piece, struct piece_fault *fault) {
    const struct weights *weights = piece->storage->weights;
    int64_t real = max_i64(0, min_i64(piece->count, weights->kernels - piece->first));
    float *values = VEC_RESERVE(&packer->pool, &packer->values, real * weights->channels);
    if (real) read_kernels(weights, piece->first, real, values);
    int64_t unfit = find_unfit(values, real * weights->channels, weights->precision);
    if (unfit >= 0) {
        int64_t kernel = piece->first + unfit / weights->channels, channel = unfit % weights->channels;
        *fault = (struct piece_fault){.index = weights->is_kn ? channel * weights->kernels + kernel
                                                              : kernel * weights->channels + channel,
                                      .value = values[unfit]};
        return false;
    }
    narrow_kernels(packer, piece, real);
    return write_slices(packer, piece, fault) && write_side_tables(packer, piece, real, fault);
}

bool pack_piece(struct packer *packer, const struct piece *piece, struct piece_fault *fault) {
    const struct storage *storage = piece->storage;
    if (storage->weights) return pack_weights(packer, piece, fault);
    if (storage->literal) return write_part(packer, storage, 0, storage->literal, storage->bytes, fault);
    return type_is_float(storage->type) ? pack_floats(packer, piece, fault)
                                        : pack_integers(packer, piece, fault);
}
