/* A GPU played by the CPU, for cuda.c and hip.c. It does the work at once, but takes a set time over
 * it that only a wait reveals, as with a real queue. STAND_IN chooses a fault. Misuse aborts. */
#include <assert.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { HOST = -1, NONE = -2, ROOM = 64 };
enum format { FP32, FP16, BF16 };

static int current = NONE, reaches[2];
static double busy_until[2];
static struct { char *start; size_t bytes; int place; } blocks[ROOM];

static int fault(const char *name) { return getenv("STAND_IN") && !strcmp(getenv("STAND_IN"), name); }
static int device_count(const char *visible) { return getenv(visible) && strchr(getenv(visible), ',') ? 2 : 1; }

static void take(double seconds) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    double now = time.tv_sec + time.tv_nsec / 1e9;
    assert(current != NONE);
    busy_until[current] = (busy_until[current] > now ? busy_until[current] : now) + seconds;
}

static void wait_for_device(void) {
    assert(current != NONE);
    struct timespec until = {busy_until[current], (busy_until[current] - (long)busy_until[current]) * 1e9};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

static int block_at(const void *start) {
    for (int i = 0; i < ROOM; i++)
        if (blocks[i].start == start) return i;
    abort();
}

static int place(const void *start, size_t bytes) {
    assert(start && bytes <= blocks[block_at(start)].bytes);
    return blocks[block_at(start)].place;
}

static void *allocate(size_t bytes, int where) {
    int i = block_at(NULL);
    assert(current != NONE);
    blocks[i].bytes = bytes, blocks[i].place = where;
    return blocks[i].start = calloc(bytes, 1);
}

static void release(void *start, int where) {
    assert(place(start, 0) == where);
    blocks[block_at(start)].start = NULL;
    free(start);
}

static void fill(void *start, int byte, size_t bytes) {
    assert(place(start, bytes) == current);
    memset(start, byte, bytes);
}

/* A GPU that is "tired" stops working after its first few operations, all within the warm-up. */
static int is_tired(void) {
    static int operations;
    return fault("tired") && ++operations > 2;
}

static void transfer(void *to, const void *from, size_t bytes, double bytes_per_second, const char *corruption) {
    take(bytes / bytes_per_second);
    memcpy(to, from, bytes);
    if (fault(corruption)) ((char *)to)[bytes - 1] ^= 1;
}

static void upload(void *to, const void *from, size_t bytes) {
    assert(place(to, bytes) == current && place(from, bytes) == HOST);
    transfer(to, from, bytes, 1e7, "upload");
}

static void download(void *to, const void *from, size_t bytes) {
    assert(place(to, bytes) == HOST && place(from, bytes) == current);
    transfer(to, from, bytes, 2e7, "download");
}

static void copy(void *to, const void *from, size_t bytes) {
    int local = place(to, bytes) == current;
    assert(place(from, bytes) == current && place(to, bytes) != HOST && (local || reaches[current]));
    if (is_tired()) return take(1e-3);
    transfer(to, from, bytes, local ? 4e7 : current ? 1.5e7 : 3e7, local ? "within" : current ? "from-peer" : "to-peer");
}

static void launch(unsigned threads, void **arguments) {
    uint64_t *counter = *(uint64_t **)arguments[0];
    assert(threads == 1 && place(counter, sizeof *counter) == current);
    take(2e-3);
    if (!is_tired()) ++*counter;
}

static float from_bits(uint32_t bits) { return (union { uint32_t bits; float value; }){bits}.value; }
static uint32_t to_bits(float value) { return (union { float value; uint32_t bits; }){value}.bits; }

static float get(enum format format, const void *matrix, int at) {
    if (format == FP16) return ((const _Float16 *)matrix)[at];
    if (format == BF16) return from_bits((uint32_t)((const uint16_t *)matrix)[at] << 16);
    float value = ((const float *)matrix)[at];
    return fault("tf32") ? from_bits((to_bits(value) + 0x1000) & ~0x1fffu) : value;
}

static void put(enum format format, void *matrix, int at, float value) {
    if (format == FP32) ((float *)matrix)[at] = value;
    if (format == FP16) ((_Float16 *)matrix)[at] = value;
    if (format == BF16) ((uint16_t *)matrix)[at] = (to_bits(value) + 0x8000) >> 16;
}

/* C = alpha * transposed A * B, all n by n. */
static void multiply(enum format format, int n, float alpha, const void *a, const void *b, void *c) {
    size_t bytes = (size_t)n * n * (format == FP32 ? 4 : 2);
    assert(place(a, bytes) == current && place(b, bytes) == current && place(c, bytes) == current);
    take(2.0 * n * n * n / (format == FP32 ? 5e6 : format == FP16 ? 1e7 : 2e7));
    if (is_tired()) return;
    int negative = 0;
    for (int at = 0; at < n * n; at++) {
        float sum = 0;
        for (int k = 0; k < n; k++) sum += get(format, a, at % n * n + k) * get(format, b, at / n * n + k);
        put(format, c, at, alpha * sum + (fault("product") && at % n == 7 ? 0.25f : 0));
        negative += sum < 0;
    }
    /* Constant inputs would flatter a real GPU. */
    assert(negative > n * n / 4 && negative < n * n * 3 / 4);
}
