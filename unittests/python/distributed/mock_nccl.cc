// NCCL's functions, as its own header declares them, on MPI and the example plug-in's memory.
#define OMPI_SKIP_MPICXX
#include <mpi.h>
#include <nccl.h>

#include <cstring>
#include <utility>

#include "examples/plugin/device.h"

// The plug-in does not export its own.
void example::Stream::Wait() {
  for (const auto& work : std::exchange(queue_, {})) work();
}

namespace {

constexpr char kMark = 42;
std::vector<MPI_Request> requests;

char* OnHost(const void* address, cudaStream_t stream) {
  example::Stream::From(stream).Wait();
  return example::Flip<char>(address);
}

MPI_Datatype TypeOf(ncclDataType_t type) {
  switch (type) {
    case ncclUint8:
      return MPI_BYTE;
    case ncclInt32:
      return MPI_INT32_T;
    case ncclInt64:
      return MPI_INT64_T;
    case ncclUint64:
      return MPI_UINT64_T;
    case ncclFloat32:
      return MPI_FLOAT;
    case ncclFloat64:
      return MPI_DOUBLE;
    default:
      return MPI_DATATYPE_NULL;
  }
}

MPI_Op OpOf(ncclRedOp_t op) { return op == ncclSum ? MPI_SUM : MPI_OP_NULL; }
MPI_Comm RanksOf(ncclComm_t ranks) { return reinterpret_cast<MPI_Comm>(ranks); }
ncclResult_t Result(int status) { return status == MPI_SUCCESS ? ncclSuccess : ncclInternalError; }

}  // namespace

const char* ncclGetErrorString(ncclResult_t /*result*/) { return "the mock was misused"; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  id->internal[NCCL_UNIQUE_ID_BYTES - 1] = kMark;
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* ranks, int size, ncclUniqueId id, int rank) {
  if (id.internal[NCCL_UNIQUE_ID_BYTES - 1] != kMark || rank >= size) return ncclInvalidArgument;
  return Result(MPI_Comm_split(MPI_COMM_WORLD, 0, rank, reinterpret_cast<MPI_Comm*>(ranks)));
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t ranks, cudaStream_t stream) {
  return Result(MPI_Allreduce(from == to ? MPI_IN_PLACE : OnHost(from, stream), OnHost(to, stream),
                              count, TypeOf(type), OpOf(op), RanksOf(ranks)));
}

ncclResult_t ncclReduceScatter(const void* from, void* to, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t ranks, cudaStream_t stream) {
  return Result(MPI_Reduce_scatter_block(OnHost(from, stream), OnHost(to, stream), count,
                                         TypeOf(type), OpOf(op), RanksOf(ranks)));
}

ncclResult_t ncclAllGather(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclComm_t ranks, cudaStream_t stream) {
  return Result(MPI_Allgather(OnHost(from, stream), count, TypeOf(type), OnHost(to, stream), count,
                              TypeOf(type), RanksOf(ranks)));
}

ncclResult_t ncclBroadcast(const void* from, void* to, size_t count, ncclDataType_t type, int root,
                           ncclComm_t ranks, cudaStream_t stream) {
  int rank = 0;
  MPI_Comm_rank(RanksOf(ranks), &rank);
  if (type != ncclUint8) return ncclInvalidArgument;
  if (rank == root) std::memmove(OnHost(to, stream), OnHost(from, stream), count);
  return Result(MPI_Bcast(OnHost(to, stream), count, MPI_BYTE, root, RanksOf(ranks)));
}

ncclResult_t ncclSend(const void* from, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t ranks, cudaStream_t stream) {
  return Result(MPI_Isend(OnHost(from, stream), count, TypeOf(type), peer, 0, RanksOf(ranks),
                          &requests.emplace_back()));
}

ncclResult_t ncclRecv(void* to, size_t count, ncclDataType_t type, int peer, ncclComm_t ranks,
                      cudaStream_t stream) {
  return Result(MPI_Irecv(OnHost(to, stream), count, TypeOf(type), peer, 0, RanksOf(ranks),
                          &requests.emplace_back()));
}

ncclResult_t ncclGroupStart() { return ncclSuccess; }

ncclResult_t ncclGroupEnd() {
  std::vector<MPI_Request> open = std::exchange(requests, {});
  return Result(MPI_Waitall(open.size(), open.data(), MPI_STATUSES_IGNORE));
}
