/* The chips that there is a back end for. */
#ifndef ORK_BACKEND_CHIPS_H
#define ORK_BACKEND_CHIPS_H

#include "ir/chip.h"

/* By the name of a target, or the one in a blob; NULL if there is none. */
const struct chip *find_chip(const char *name);

#endif
