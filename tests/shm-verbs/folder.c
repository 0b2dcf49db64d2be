/* The folder in which processes find each other's queue pairs and channels. */
#include "shm_verbs.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

/* Valid until this thread's next call. */
const char *path_of(const char *kind, uint32_t number) {
    static _Thread_local char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s-%u", settings.folder, kind, number);
    return path;
}

/* A number that no process has had from this folder, or 0 with errno set. */
uint32_t fresh_number(void) {
    int counter = open(path_of("counter", 0), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (counter < 0)
        return 0;
    /* An append is atomic, and leaves this descriptor just after its own byte. */
    off_t number = write(counter, "", 1) == 1 ? lseek(counter, 0, SEEK_CUR) : 0;
    close(counter);
    return number;
}

/* Adds to the file `log`, where a test reads what was asked of the card. */
void record(const char *format, ...) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/log", settings.folder);
    FILE *log = fopen(path, "ae");
    if (!log)
        return;
    va_list arguments;
    va_start(arguments, format);
    vfprintf(log, format, arguments);
    va_end(arguments);
    fclose(log);
}
