/* Messages go through ggml's log, so that the application decides what is shown. */
#ifndef ORK_GGML_LOG_H
#define ORK_GGML_LOG_H

#include <ggml-impl.h>

#define LOG_INFO(...) GGML_LOG_INFO("ork: " __VA_ARGS__)
#define LOG_WARNING(...) GGML_LOG_WARN("ork: " __VA_ARGS__)
#define LOG_ERROR(...) GGML_LOG_ERROR("ork: " __VA_ARGS__)

#endif
