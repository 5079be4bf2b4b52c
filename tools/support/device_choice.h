/* The --device option. */
#ifndef ORK_TOOLS_SUPPORT_DEVICE_CHOICE_H
#define ORK_TOOLS_SUPPORT_DEVICE_CHOICE_H

#include <ork/runtime.h>
#include <stdbool.h>

#define DEVICE_CHOICES "auto|rknpu|rocket|sim"

bool device_choice_is_valid(const char *choice);

/* With "auto" and no NPU it opens the simulator, and says so on standard error. */
ork_status device_choice_open(const char *choice, ork_device **device);

#endif
