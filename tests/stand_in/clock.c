// Preloaded, it stops the wall clock, as it seems to two threads that read it within one tick.

#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    if (clock != CLOCK_REALTIME) return syscall(SYS_clock_gettime, clock, time);
    *time = (struct timespec){.tv_sec = 1700000000};
    return 0;
}
