// Takes a BatchRequest apart into the requests for single jobs, and puts their replies together.
#pragma once

#include <functional>
#include <memory>

#include "common/proto/messages.h"

namespace bridle {

constexpr size_t kMostJobsInABatch = 100'000;

class Batch {
 public:
  // `done` is called when every job has had its reply.
  static Result<std::shared_ptr<Batch>> open(BatchRequest request, std::function<void(BatchReply)> done);

  [[nodiscard]] const std::vector<JobId>& ids() const { return request_.ids; }
  [[nodiscard]] Request request_for(size_t index) const;
  void take_reply(size_t index, const Reply& reply);

 private:
  BatchRequest request_;
  std::function<void(BatchReply)> done_;
  BatchReply reply_;
  size_t missing_ = 0;
};

}  // namespace bridle
