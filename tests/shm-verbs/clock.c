/* Waits that are right to a few nanoseconds on average. */
#include "shm_verbs.h"

#include <time.h>

enum { CALIBRATIONS = 20, READINGS = 100 };

static uint64_t reading_ns;

uint64_t now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

/* Finds what a reading costs. The least of several tries is one that nothing interrupted. */
void calibrate_clock(void) {
    reading_ns = UINT64_MAX;
    for (int try = 0; try < CALIBRATIONS; try++) {
        uint64_t start = now_ns(), end = start;
        for (int reading = 0; reading < READINGS; reading++)
            end = now_ns();
        if ((end - start) / READINGS < reading_ns)
            reading_ns = (end - start) / READINGS;
    }
}

/* One reading's time passes outside the first and last readings, and the last is late by half of one on average. */
void spin(uint64_t nanoseconds) {
    uint64_t start = now_ns();
    while (now_ns() - start + reading_ns * 3 / 2 < nanoseconds)
        continue;
}
