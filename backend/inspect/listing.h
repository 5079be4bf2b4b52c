/* A blob as text. It is made from the blob alone, so a source and its blob list alike. */
#ifndef ORK_BACKEND_INSPECT_LISTING_H
#define ORK_BACKEND_INSPECT_LISTING_H

#include "runtime/blob.h"

#include <stdio.h>

#define ALL_STEPS SIZE_MAX

void print_listing(FILE *stream, const struct blob *blob, size_t only_step);

/* For the listing's own files. */
void print_blob_text(FILE *stream, const struct blob *blob, uint32_t string);
void print_blob_size(FILE *stream, const struct blob *blob, struct blob_size size);
void print_host_call(FILE *stream, const struct blob *blob, uint32_t offset);

#endif
