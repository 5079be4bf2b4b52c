/* Who is in each bank of a CBUF that the cores share. Jobs run in turn here, so two count as running at once
 * if the program sent one before it knew that the other had ended. Under the kernel's lock. */
#ifndef ORK_LAB_VNPU_WINDOWS_H
#define ORK_LAB_VNPU_WINDOWS_H

#include <stdbool.h>
#include <stdint.h>

/* A submit. It never meets another that has one of its cores, or its open: the kernel queues those. */
struct window_user {
    uint32_t cores;   /* A mask, on rknpu. */
    const void *open; /* On rocket, which does not promise a core. */
    uint64_t number;  /* Rises within an open. */
    int64_t sent_ns;
};

/* For a task that fills these banks. False if another submit may be in one of them. */
bool windows_take(const struct window_user *user, uint32_t banks);

/* The program has learnt that the open's submits up to this number have ended. On rknpu, give NULL and 0. */
void windows_leave(const void *open, uint64_t number);

#endif
