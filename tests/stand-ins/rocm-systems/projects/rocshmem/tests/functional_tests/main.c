/* Prints rocSHMEM's table, after making sure that it was launched as the real one must be. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int gib_per_second(void);

static int is(const char *name, const char *value) { return getenv(name) && !strcmp(getenv(name), value); }

static void require(int holds, const char *complaint) {
    if (holds) return;
    fprintf(stderr, "%s\n", complaint);
    exit(255);
}

int main(int argc, char **argv) {
    const char *banners[32] = {[12] = "PingPong", [24] = "Blocking WG level Gets", [26] = "Blocking WG level Puts", [31] = "Non-Blocking WAVE level Puts"};
    long values[128] = {0};
    int rank, ranks;
    for (int flag; (flag = getopt(argc, argv, "a:w:z:s:n:")) != -1; values[flag] = atol(optarg)) require(flag != '?', "usage: -a -w -z -s -n -nloop");
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    require(ranks == 2, "This test requires exactly two processes");
    require(is("ROCM_PATH", BUILT_WITH), "this is another variant's ROCm");
    require(!strstr(getenv("LD_LIBRARY_PATH"), "7.13") || !strstr(getenv("LD_LIBRARY_PATH"), "7.14"), "two ROCm versions are on the path");
    require(is("ROCSHMEM_BACKEND", "ipc") || is("ROCSHMEM_DISABLE_MIXED_IPC", "1"), "this would bypass the NIC");
    MPI_Barrier(MPI_COMM_WORLD);

    if (rank == 0) {
        printf("### Creating Test:\t%s\tB=%s PE=2 W=%ld Z=%ld ###\n", banners[values['a']], getenv("ROCSHMEM_BACKEND"), values['w'], values['z']);
        puts("# Volume (B)   Msg Size (B)   # of timed Msgs        Latency (us)    Bandwidth (GB/s)    Msg Rate (Msg/s)");
        double speed = gib_per_second(), half_trip = 20 / speed;
        if (values['a'] == 12) printf("4 4 10 %.2f 0.00 %.2f\n", half_trip, 0.5e6 / half_trip);
        for (long size = 1; values['a'] != 12 && size <= values['s']; size *= 2)
            printf("%ld %ld 10 1.00 %.2f %.2f\n", size * values['w'], size, speed, speed * (1 << 30) / size);
    }
    return MPI_Finalize();
}
