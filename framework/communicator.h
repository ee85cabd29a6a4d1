#pragma once

#include <string_view>

#include "framework/tensor.h"

namespace oarlock {

// The processes that run one program. All of them make the same calls, in the same order, by
// default with tensors on the host. `label` names the op for errors.
class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual int64_t rank() = 0;
  virtual int64_t size() = 0;

  // The kinds are those of prim.collective. `result` has its shape already.
  virtual void Exchange(std::string_view label, std::string_view kind, int64_t root,
                        const Tensor& own, const Tensor& result) = 0;
  // All ranks' tensors along the first axis, whose size may differ among them.
  virtual Tensor Join(std::string_view label, const Tensor& own) = 0;
  // Sums in place. Nothing may touch the tensor until AwaitSum has returned for it.
  virtual void StartSum(std::string_view label, const Tensor& values, bool in_background) = 0;
  virtual void AwaitSum(const Tensor& values) = 0;

  // Queues an Exchange of tensors on their device, or with the kind "join" a Join. Returns false,
  // on all ranks, if the devices cannot do that among themselves.
  virtual bool QueueOnDevice(std::string_view label, std::string_view kind, int64_t root,
                             const Tensor& own, const Tensor& result) = 0;
};

// It must live for ever. Without one, this process is a world of one.
void SetCommunicator(Communicator* communicator);
// Null in a world of one.
Communicator* OtherRanks();

int64_t WorldSize();
int64_t OwnRank();

}  // namespace oarlock
