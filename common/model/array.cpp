#include "common/model/array.h"

#include "common/util/files.h"

namespace bridle {

IndexSet ArrayStatus::cancelled() const {
  IndexSet all = withdrawn;
  IndexSet others = killed;
  all.take_all(others, tasks);
  return all;
}

JobId task_id(const JobId& array, int64_t index) { return {fmt::format("{}_{}", array.text, index)}; }

JobId array_of(const JobId& id) { return {id.text.substr(0, id.text.find('_'))}; }

std::optional<int64_t> index_of(const JobId& id) {
  const size_t mark = id.text.find('_');
  const std::string_view digits = mark == std::string::npos ? "" : std::string_view(id.text).substr(mark + 1);
  const auto index = to_number<uint32_t>(digits);
  return index && *index <= kHighestIndex && (digits.size() == 1 || digits.front() != '0')
             ? std::optional<int64_t>(*index)
             : std::nullopt;
}

}  // namespace bridle
