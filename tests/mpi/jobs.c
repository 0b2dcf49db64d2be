/*
 * Jobs of several kinds, for the tests of bench and forecast: `jobs KIND STEPS WORK_MS`. Rank 0 prints the seconds that the steps took.
 * A step's work is a sleep, since the lab's guests do not have a core each.
 *
 * halo        trades 2 KiB with the ranks on either side, both at once
 * faces       trades 32 KiB with the rank on one side, then with that on the other, and makes a sum
 * solver      two sums of a number over all ranks, as a conjugate gradient has
 * transpose   sends 256 KiB to every other rank, one after another
 * alltoall    the same by MPI_Alltoall, which sends to all at once
 * doubling    trades 64 B with the rank whose number differs in one bit, for each bit in turn
 * quiet       nothing, but for a sum in every twentieth step
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define HALO_BYTES 2048
#define FACE_BYTES (32 << 10)
#define BLOCK_BYTES (256 << 10)

static int rank, size;
static char *out, *in;

static void halo(void)
{
	int peers[2] = { (rank + 1) % size, (rank + size - 1) % size };
	MPI_Request requests[4];

	for (int side = 0; side < 2; side++) {
		MPI_Irecv(in + side * HALO_BYTES, HALO_BYTES, MPI_BYTE, peers[side], side, WORLD, &requests[side]);
		MPI_Isend(out, HALO_BYTES, MPI_BYTE, peers[side], 1 - side, WORLD, &requests[2 + side]);
	}
	MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
}

static void sum(void)
{
	double one = 1, total;

	MPI_Allreduce(&one, &total, 1, MPI_DOUBLE, MPI_SUM, WORLD);
	if (total != size)
		MPI_Abort(WORLD, 1);
}

static void shift(int bytes, int offset)
{
	MPI_Sendrecv(out, bytes, MPI_BYTE, (rank + offset) % size, 0, in, bytes, MPI_BYTE, (rank + size - offset) % size, 0,
		     WORLD, MPI_STATUS_IGNORE);
}

static void transpose(void)
{
	for (int offset = 1; offset < size; offset++)
		shift(BLOCK_BYTES, offset);
}

static void doubling(void)
{
	for (int bit = 1; bit < size; bit *= 2)
		MPI_Sendrecv(out, 64, MPI_BYTE, rank ^ bit, 0, in, 64, MPI_BYTE, rank ^ bit, 0, WORLD, MPI_STATUS_IGNORE);
}

static void communicate(const char *kind, int step)
{
	if (!strcmp(kind, "halo")) {
		halo();
	} else if (!strcmp(kind, "faces")) {
		shift(FACE_BYTES, 1);
		shift(FACE_BYTES, size - 1);
		sum();
	} else if (!strcmp(kind, "solver")) {
		sum();
		sum();
	} else if (!strcmp(kind, "transpose")) {
		transpose();
	} else if (!strcmp(kind, "alltoall")) {
		MPI_Alltoall(out, BLOCK_BYTES, MPI_BYTE, in, BLOCK_BYTES, MPI_BYTE, WORLD);
	} else if (!strcmp(kind, "doubling")) {
		doubling();
	} else if (strcmp(kind, "quiet")) {
		fprintf(stderr, "%s is no kind of job\n", kind);
		MPI_Abort(WORLD, 2);
	} else if (step % 20 == 19) {
		sum();
	}
}

int main(int count, char **words)
{
	double start;

	MPI_Init(&count, &words);
	MPI_Comm_rank(WORLD, &rank);
	MPI_Comm_size(WORLD, &size);
	if (count != 4)
		MPI_Abort(WORLD, 2);
	out = calloc(size, BLOCK_BYTES);
	in = calloc(size, BLOCK_BYTES);
	MPI_Barrier(WORLD);
	start = MPI_Wtime();
	for (int step = 0; step < atoi(words[2]); step++) {
		usleep(1000 * atoi(words[3]));
		communicate(words[1], step);
	}
	if (rank == 0)
		printf("seconds=%f\n", MPI_Wtime() - start);
	return MPI_Finalize();
}
