/* Listing /dev/dri and /dev/accel. The program holds a real stream of /dev, whose entries are swapped for
 * ours. */
#include "lab/vnpu/folder.h"
#include "lab/vnpu/interpose.h"
#include "lab/vnpu/list.h"
#include "lab/vnpu/nodes.h"

#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_LISTINGS = 64 }; /* Made-up folders open at once; a probe needs one or two. */

static struct folder_listing {
    _Atomic(DIR *) stream;
    const struct vnpu_node *folder;
    size_t position;
    struct dirent entry;
} listings[MAX_LISTINGS];

static struct folder_listing *listing_of(const DIR *stream) {
    for (size_t i = 0; stream && i < MAX_LISTINGS; i++)
        if (listings[i].stream == stream) return &listings[i];
    return NULL;
}

static DIR *refuse_listing(int error) {
    errno = error;
    return NULL;
}

static DIR *on_fdopendir(int fd) {
    const struct vnpu_node *node = folder_of(fd);
    DIR *stream = REAL(fdopendir)(fd);
    if (!node || !stream) return stream;
    for (size_t i = 0; i < MAX_LISTINGS; i++) {
        DIR *none = NULL;
        if (!atomic_compare_exchange_strong(&listings[i].stream, &none, stream)) continue;
        listings[i].folder = node;
        listings[i].position = 0;
        return stream;
    }
    REAL(closedir)(stream);
    return refuse_listing(EMFILE);
}
EXPORT_AS(on_fdopendir, fdopendir);

static DIR *on_opendir(const char *path) {
    const struct vnpu_node *node = node_at(path);
    if (!node) return REAL(opendir)(path);
    if (node->kind != NODE_FOLDER) return refuse_listing(node->kind == NODE_ABSENT ? ENOENT : ENOTDIR);
    int fd = folder_open(node, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? refuse_listing(-fd) : on_fdopendir(fd);
}
EXPORT_AS(on_opendir, opendir);

static struct dirent *on_readdir(DIR *stream) {
    struct folder_listing *listing = listing_of(stream);
    if (!listing) return REAL(readdir)(stream);
    const struct vnpu_node *node = node_in_folder(listing->folder, &listing->position);
    if (!node) return NULL;
    listing->entry =
        (struct dirent){.d_ino = node_inode(node), .d_reclen = sizeof listing->entry, .d_type = DT_CHR};
    snprintf(listing->entry.d_name, sizeof listing->entry.d_name, "%s", strrchr(node->path, '/') + 1);
    return &listing->entry;
}
EXPORT_AS(on_readdir, readdir);
EXPORT_AS(on_readdir, readdir64);

static void on_rewinddir(DIR *stream) {
    struct folder_listing *listing = listing_of(stream);
    if (listing) listing->position = 0;
    REAL(rewinddir)(stream);
}
EXPORT_AS(on_rewinddir, rewinddir);

static int on_closedir(DIR *stream) {
    struct folder_listing *listing = listing_of(stream);
    if (listing) listing->stream = NULL;
    return REAL(closedir)(stream);
}
EXPORT_AS(on_closedir, closedir);

/* The C library's own scandir and glob do not come through the functions above. */
static int on_scandir(const char *path, struct dirent ***names, int (*keep)(const struct dirent *),
                      int (*compare)(const struct dirent **, const struct dirent **)) {
    if (!node_at(path)) return REAL(scandir)(path, names, keep, compare);
    DIR *stream = on_opendir(path);
    if (!stream) return -1;
    LIST(struct dirent *) kept = {0};
    bool out_of_memory = false;
    for (const struct dirent *entry = on_readdir(stream); entry; entry = on_readdir(stream)) {
        if (keep && !keep(entry)) continue;
        struct dirent *copy = malloc(sizeof *copy);
        if (!copy || !LIST_ADD(&kept, copy)) {
            free(copy);
            out_of_memory = true;
            break;
        }
        *copy = *entry;
    }
    on_closedir(stream);
    if (out_of_memory) {
        while (kept.count > 0) free(kept.items[--kept.count]);
        free(kept.items);
        return with_errno(-ENOMEM);
    }
    if (compare && kept.count) qsort(kept.items, kept.count, sizeof *kept.items, (__compar_fn_t)compare);
    *names = kept.items;
    return (int)kept.count;
}
EXPORT_AS(on_scandir, scandir);
EXPORT_AS(on_scandir, scandir64);

static void *glob_opendir(const char *path) {
    return on_opendir(path);
}

static struct dirent *glob_readdir(void *stream) {
    return on_readdir(stream);
}

static void glob_closedir(void *stream) {
    on_closedir(stream);
}

static int on_glob(const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *found) {
    if (pattern && found && strncmp(pattern, "/dev/", strlen("/dev/")) == 0 && !(flags & GLOB_ALTDIRFUNC)) {
        flags |= GLOB_ALTDIRFUNC;
        found->gl_opendir = glob_opendir;
        found->gl_readdir = glob_readdir;
        found->gl_closedir = glob_closedir;
        found->gl_stat = stat;
        found->gl_lstat = lstat;
    }
    return REAL(glob)(pattern, flags, on_error, found);
}
EXPORT_AS(on_glob, glob);
EXPORT_AS(on_glob, glob64);
