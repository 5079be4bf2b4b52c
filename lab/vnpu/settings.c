/* Parses the ORK_VNPU variables. */
#include "lab/vnpu/settings.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FAULT_WORD(id, word, largest) {word, largest},
static const struct {
    const char *word;
    uint32_t largest;
} fault_words[FAULT_COUNT] = {VNPU_FAULTS(FAULT_WORD)};

static struct vnpu_settings current;

__attribute__((format(printf, 1, 2), noreturn)) static void refuse(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    dprintf(STDERR_FILENO, "ork-vnpu: error: ");
    vdprintf(STDERR_FILENO, format, arguments);
    dprintf(STDERR_FILENO, "\n");
    va_end(arguments);
    _exit(2);
}

static const char *variable(const char *name) {
    const char *text = getenv(name);
    return text ? text : "";
}

static int read_level(const char *name, int largest) {
    const char *text = variable(name);
    if (!text[0]) return 0;
    if (text[1] || text[0] < '0' || text[0] > '0' + largest)
        refuse("%s is '%s'; it takes a number from 0 to %d", name, text, largest);
    return text[0] - '0';
}

static void read_fault(const char *item, int length) {
    size_t word_length = strcspn(item, "=,");
    enum fault fault = 0;
    while (fault < FAULT_COUNT && (strlen(fault_words[fault].word) != word_length ||
                                   strncmp(fault_words[fault].word, item, word_length) != 0))
        fault++;
#define FAULT_TEXT(id, word, largest) " " word
    if (fault == FAULT_COUNT)
        refuse("ORK_VNPU_FAULT has '%.*s', which is none of:" VNPU_FAULTS(FAULT_TEXT), length, item);
    current.has[fault] = true;
    const char *rest = item + word_length;
    uint32_t largest = fault_words[fault].largest;
    if (!largest && *rest == '=') refuse("'%s' in ORK_VNPU_FAULT takes no value", fault_words[fault].word);
    if (!largest) return;
    char *end = NULL;
    unsigned long long value =
        rest[0] == '=' && rest[1] >= '0' && rest[1] <= '9' ? strtoull(rest + 1, &end, 10) : 0;
    if (end != item + length || value > largest)
        refuse("'%.*s' in ORK_VNPU_FAULT needs =N, with N at most %u", length, item, largest);
    current.value[fault] = value;
}

static const struct vnpu_chip *read_chip(void) {
    const char *name = variable("ORK_VNPU_CHIP");
    char names[128] = "";
    for (size_t i = 0; vnpu_chip_at(i); i++) {
        const struct vnpu_chip *chip = vnpu_chip_at(i);
        if (!name[0] || strcmp(name, chip->name) == 0) return chip;
        size_t used = strlen(names);
        snprintf(names + used, sizeof names - used, "%s%s", i ? " or " : "", chip->name);
    }
    refuse("ORK_VNPU_CHIP is '%s'; it takes %s", name, names);
}

/* The program may change its directory before its first submit. */
static char *absolute_path(const char *path) {
    char *folder = path[0] == '/' ? NULL : getcwd(NULL, 0);
    char *whole;
    if (asprintf(&whole, "%s%s%s", folder ? folder : "", folder ? "/" : "", path) < 0)
        refuse("out of memory");
    free(folder);
    return whole;
}

static void read_settings(void) {
    const char *driver = variable("ORK_VNPU");
    const char *record = variable("ORK_VNPU_RECORD");
    if (!driver[0]) return;
    if (strcmp(driver, "rknpu") != 0 && strcmp(driver, "rocket") != 0)
        refuse("ORK_VNPU is '%s'; it takes rknpu or rocket", driver);
    current.enabled = true;
    current.driver = strcmp(driver, "rknpu") == 0 ? NPU_DRIVER_RKNPU : NPU_DRIVER_ROCKET;
    current.chip = read_chip();
    current.strict = read_level("ORK_VNPU_STRICT", STRICT_ALL);
    current.stats = read_level("ORK_VNPU_STATS", 1);
    if (record[0]) current.record = absolute_path(record);
    for (const char *item = variable("ORK_VNPU_FAULT"); *item; item += strspn(item, ",")) {
        size_t length = strcspn(item, ",");
        if (length) read_fault(item, (int)length);
        item += length;
    }
    if (current.has[FAULT_USERSPACE] && !current.chip->userspace_rocket)
        refuse("'userspace' in ORK_VNPU_FAULT is not imitated for the %s; see ORK_VNPU_CHIP",
               current.chip->name);
}

const struct vnpu_settings *settings(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_settings);
    return &current;
}

bool fault_is_due(enum fault fault) {
    static uint64_t events[FAULT_COUNT];
    return ++events[fault] == fault_value(fault, 0);
}

uint32_t random_below(uint32_t limit) {
    static uint64_t draws;
    /* SplitMix64's finaliser. */
    uint64_t x = (++draws + ((uint64_t)fault_value(FAULT_SEED, 0) << 32)) * 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return (x ^ x >> 31) % limit;
}
