/* The way into the compiler, for each thread that works in it, and the way back out to a caller's callback.
 */
#ifndef ORK_BASE_GUARD_H
#define ORK_BASE_GUARD_H

#include <stdbool.h>

/* Calls `function` under pool_try, in the C locale and the default floating-point environment, and then puts
 * the thread's own back. False if it ran out of memory. */
bool guard_run(void (*function)(void *argument), void *argument);

/* Calls `function` in the locale and the floating-point environment that the innermost guard_run found. */
void guard_call_back(void (*function)(void *argument), void *argument);

#endif
