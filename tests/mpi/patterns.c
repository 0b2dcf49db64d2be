/*
 * An MPI program for the tests and for scripts/perf. Rank 0 or a pair's first rank prints what is found.
 *
 * pairs          each pair in turn exchanges data, and says how many RDMA packets its first node sent meanwhile
 * latency        half the fastest round trip of each pair, in milliseconds
 * one-sided      puts, gets and atomic additions between all ranks, which are checked
 * halo N         seconds for N exchanges with the ranks on either side
 * allreduce N    seconds for N sums of one number
 */
#include <glob.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define PAIR_BYTES (512 << 10)
#define HALO_BYTES 4096
#define ADDITIONS 5

static int rank, size;
static char out[PAIR_BYTES], in[PAIR_BYTES];

static void require(int holds, const char *what)
{
	if (holds)
		return;
	fprintf(stderr, "rank %d: %s\n", rank, what);
	MPI_Abort(WORLD, 1);
}

/* By the counters of this node's Soft-RoCE devices. */
static long rdma_packets(void)
{
	long total = 0, count;
	glob_t files;

	if (glob("/sys/class/infiniband/*/ports/1/hw_counters/sent_pkts", 0, NULL, &files))
		return 0;
	for (size_t at = 0; at < files.gl_pathc; at++) {
		FILE *file = fopen(files.gl_pathv[at], "r");

		require(file && fscanf(file, "%ld", &count) == 1, "a counter cannot be read");
		total += count;
		fclose(file);
	}
	globfree(&files);
	return total;
}

static void exchange(int to, int from, int bytes)
{
	memset(out, rank + 1, bytes);
	MPI_Sendrecv(out, bytes, MPI_BYTE, to, 0, in, bytes, MPI_BYTE, from, 0, WORLD, MPI_STATUS_IGNORE);
	require(in[0] == from + 1 && in[bytes - 1] == from + 1, "the wrong data came");
}

static void count_packets(int peer)
{
	long before = rdma_packets();

	exchange(peer, peer, PAIR_BYTES);
	exchange(peer, peer, 1);
	if (rank < peer)
		printf("between %d %d %ld\n", rank, peer, rdma_packets() - before);
}

static void time_trips(int peer)
{
	double fastest = 1e9;

	for (int trip = 0; trip < 5; trip++) {
		double start = MPI_Wtime();

		if (rank < peer)
			MPI_Send(out, 1, MPI_BYTE, peer, 0, WORLD);
		MPI_Recv(in, 1, MPI_BYTE, peer, 0, WORLD, MPI_STATUS_IGNORE);
		if (rank > peer)
			MPI_Send(out, 1, MPI_BYTE, peer, 0, WORLD);
		if (MPI_Wtime() - start < fastest)
			fastest = MPI_Wtime() - start;
	}
	if (rank < peer)
		printf("between %d %d %.0f\n", rank, peer, fastest * 500);
}

static void each_pair(void (*work)(int peer))
{
	for (int first = 0; first < size; first++) {
		for (int second = first + 1; second < size; second++) {
			MPI_Barrier(WORLD);
			if (rank == first || rank == second)
				work(first + second - rank);
		}
	}
	MPI_Barrier(WORLD);
}

/* Each rank's window has a slot for each rank, and then a sum. */
static void one_sided(void)
{
	long *slots, mark = rank + 100, one = 1, got;
	MPI_Win window;

	MPI_Win_allocate((size + 1) * sizeof(long), sizeof(long), MPI_INFO_NULL, WORLD, &slots, &window);
	memset(slots, 0, (size + 1) * sizeof(long));
	MPI_Barrier(WORLD);
	for (int target = 0; target < size; target++) {
		MPI_Win_lock(MPI_LOCK_SHARED, target, 0, window);
		MPI_Put(&mark, 1, MPI_LONG, target, rank, 1, MPI_LONG, window);
		for (int addition = 0; addition < ADDITIONS; addition++) {
			MPI_Fetch_and_op(&one, &got, MPI_LONG, target, size, MPI_SUM, window);
			MPI_Win_flush(target, window);
		}
		MPI_Get(&got, 1, MPI_LONG, target, rank, 1, MPI_LONG, window);
		MPI_Win_unlock(target, window);
		require(got == mark, "a get did not return what was put");
	}
	MPI_Barrier(WORLD);
	for (int other = 0; other < size; other++)
		require(slots[other] == other + 100, "a put is missing");
	require(slots[size] == ADDITIONS * size, "an addition was lost");
	MPI_Win_free(&window);
	printf("one-sided %d holds\n", rank);
}

static void halo(void)
{
	int east = (rank + 1) % size, west = (rank + size - 1) % size;

	exchange(east, west, HALO_BYTES);
	exchange(west, east, HALO_BYTES);
}

static void allreduce(void)
{
	double one = 1, sum;

	MPI_Allreduce(&one, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD);
	require(sum == size, "the sum is wrong");
}

/* The first step makes the connections, and is not timed. */
static void repeat(void (*step)(void), int times)
{
	double start;

	step();
	MPI_Barrier(WORLD);
	start = MPI_Wtime();
	while (times--)
		step();
	MPI_Barrier(WORLD);
	if (rank == 0)
		printf("seconds %f\n", MPI_Wtime() - start);
}

int main(int count, char **words)
{
	MPI_Init(&count, &words);
	MPI_Comm_rank(WORLD, &rank);
	MPI_Comm_size(WORLD, &size);
	if (count == 2 && !strcmp(words[1], "pairs"))
		each_pair(count_packets);
	else if (count == 2 && !strcmp(words[1], "latency"))
		each_pair(time_trips);
	else if (count == 2 && !strcmp(words[1], "one-sided"))
		one_sided();
	else if (count == 3 && !strcmp(words[1], "halo"))
		repeat(halo, atoi(words[2]));
	else if (count == 3 && !strcmp(words[1], "allreduce"))
		repeat(allreduce, atoi(words[2]));
	else
		require(0, "the arguments name no pattern");
	return MPI_Finalize();
}
