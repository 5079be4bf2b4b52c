/* Many downloaders give a file its full size first. If they stop early, it looks whole but ends in zeros. */
#include "frontend/weights/derived.h"
#include "frontend/weights/format.h"

/* Fewer zeros than this are common in sound files. */
enum { FEWEST_ZEROS = 256 };

static const uint8_t *start_of_zeros(struct weight_file *file) {
    if (!file->zeros_from) {
        file->zeros_from = file->bytes.size;
        while (file->zeros_from > 1 && file->bytes.data[file->zeros_from - 1] == 0) file->zeros_from--;
    }
    return file->bytes.data + file->zeros_from;
}

/* A sound file may end with a vector of zeros, such as a bias, or with a few whole rows that pad a matrix of
 * embeddings, which is far taller than wide. A download stops at any byte. */
static bool is_suspect(const struct stored_tensor *tensor, uint64_t zeros) {
    enum { MOST_PADDING_SHARE = 8, LEAST_EMBEDDINGS_ASPECT = 8 };
    const struct tensor_data *data = &tensor->data;
    uint64_t size = stored_size(tensor);
    uint64_t block = tensor->encoding->block_bytes;
    if (zeros == size) return data->rank > 1;
    uint64_t row = data->shape[data->rank - 1] / tensor->encoding->block_values * block;
    /* The last value before the padding may itself end in zero bytes. */
    bool whole_rows = zeros % row < block;
    bool is_tall = data->shape[0] >= LEAST_EMBEDDINGS_ASPECT * data->shape[data->rank - 1];
    return !is_tall || !whole_rows || zeros > size / MOST_PADDING_SHARE;
}

void warn_of_unfinished_download(const struct tensor_data *data, struct diag *diag, struct span span) {
    if (as_derived(data)) {
        VEC_EACH (source, &as_derived(data)->sources) warn_of_unfinished_download(source, diag, span);
        return;
    }
    const struct stored_tensor *tensor = (const struct stored_tensor *)data;
    struct weight_file *file = tensor->file;
    uintptr_t first = (uintptr_t)tensor->bytes;
    uintptr_t end = first + stored_size(tensor);
    uintptr_t file_end = (uintptr_t)file->bytes.data + file->bytes.size;
    /* A member of an archive may have been unpacked elsewhere. */
    bool lies_in_file = first >= (uintptr_t)file->bytes.data && end <= file_end;
    if (file->warned_of_zeros || !lies_in_file || data->rank == 0) return;
    uintptr_t zeros_start = (uintptr_t)start_of_zeros(file);
    if (file_end - zeros_start < FEWEST_ZEROS || zeros_start >= end) return;
    if (!is_suspect(tensor, end - (zeros_start > first ? zeros_start : first))) return;
    file->warned_of_zeros = true;
    diag_warning(diag, span, "the last %zu bytes of '%s' are all zeros, and %s of tensor '%s' lies there",
                 (size_t)(file_end - zeros_start), file->path, zeros_start > first ? "part" : "all",
                 data->name);
    diag_hint(diag, "an unfinished download looks like this; check the file's hash, or fetch it again");
}
