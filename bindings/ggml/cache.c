#include "bindings/ggml/cache.h"

#include "bindings/ggml/log.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* A file is this, and then the blob. Only the build that wrote a file looks for it, so it needs no version.
 */
struct header {
    uint64_t checksum; /* Of the key, the cost and the blob. */
    struct cost cost;
};

struct path {
    char text[PATH_MAX + NAME_MAX];
};

static char folder[PATH_MAX];

/* NULL if the file cannot be read. */
static void *map_file(const char *path, size_t *size) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0) return NULL;
    struct stat file;
    *size = fstat(fd, &file) == 0 ? file.st_size : 0;
    void *bytes = mmap(NULL, *size, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    return bytes == MAP_FAILED ? NULL : bytes;
}

/* This library holds the compiler, so its bytes say which compiler made a blob. */
static bool hash_library(uint64_t *hash) {
    Dl_info library;
    size_t size;
    void *bytes = dladdr(folder, &library) ? map_file(library.dli_fname, &size) : NULL;
    if (!bytes) return false;
    *hash = XXH3_64bits(bytes, size);
    munmap(bytes, size);
    return true;
}

void cache_open(void) {
    const char *base = secure_getenv("XDG_CACHE_HOME");
    const char *below = "";
    if (!base || !*base) {
        base = secure_getenv("HOME");
        below = "/.cache";
    }
    uint64_t build;
    if (!base || !*base)
        LOG_WARNING("every start will compile the model, since neither XDG_CACHE_HOME nor HOME is set\n");
    else if (!hash_library(&build))
        LOG_WARNING("every start will compile the model, since libggml-ork.so cannot read its own file\n");
    else
        snprintf(folder, sizeof folder, "%s%s/orkc/ggml/%016" PRIx64, base, below, build);
}

const char *cache_folder(void) {
    return *folder ? folder : NULL;
}

static struct path path_of(XXH128_hash_t key, const char *suffix) {
    struct path path;
    snprintf(path.text, sizeof path.text, "%s/%016" PRIx64 "%016" PRIx64 "%s", folder, key.high64, key.low64,
             suffix);
    return path;
}

static uint64_t checksum_of(XXH128_hash_t key, const struct cache_entry *entry) {
    uint64_t seed = XXH3_64bits_withSeed(&entry->cost, sizeof entry->cost, key.low64);
    return XXH3_64bits_withSeed(entry->blob, entry->cost.blob_bytes, seed);
}

bool cache_read(XXH128_hash_t key, struct cache_entry *entry) {
    if (!*folder) return false;
    struct path path = path_of(key, "");
    size_t size;
    struct header *header = map_file(path.text, &size);
    if (!header && access(path.text, F_OK) != 0) return false;
    if (header && size > sizeof *header && header->cost.blob_bytes == size - sizeof *header) {
        *entry = (struct cache_entry){header->cost, header + 1};
        if (header->checksum == checksum_of(key, entry)) return true;
    }
    if (header) munmap(header, size);
    LOG_WARNING("%s is damaged, so it is compiled again\n", path.text);
    return false;
}

void cache_release(const struct cache_entry *entry) {
    munmap((struct header *)entry->blob - 1, sizeof(struct header) + entry->cost.blob_bytes);
}

/* A failure shows when a file is made in it. */
static void make_folder(void) {
    char parent[sizeof folder];
    for (const char *slash = strchr(folder + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        snprintf(parent, sizeof parent, "%.*s", (int)(slash - folder), folder);
        mkdir(parent, S_IRWXU);
    }
    mkdir(folder, S_IRWXU);
}

static bool write_and_close(int fd, XXH128_hash_t key, const struct cache_entry *entry) {
    FILE *file = fdopen(fd, "wb");
    if (!file) {
        close(fd);
        return false;
    }
    struct header header = {checksum_of(key, entry), entry->cost};
    bool is_written = fwrite(&header, sizeof header, 1, file) == 1 &&
                      fwrite(entry->blob, entry->cost.blob_bytes, 1, file) == 1;
    return fclose(file) == 0 && is_written;
}

void cache_write(XXH128_hash_t key, const struct cache_entry *entry) {
    static bool has_warned;
    if (!*folder) return;
    make_folder();
    /* Other processes see the file whole, or not at all. */
    struct path partial = path_of(key, ".XXXXXX");
    int fd = mkostemp(partial.text, O_CLOEXEC);
    if (fd >= 0 && write_and_close(fd, key, entry) && rename(partial.text, path_of(key, "").text) == 0)
        return;
    if (!has_warned)
        LOG_WARNING(
            "cannot write to %s (%s), so the next start will compile again. Set XDG_CACHE_HOME to use "
            "another folder\n",
            folder, strerror(errno));
    has_warned = true;
    if (fd >= 0) unlink(partial.text);
}
