#include "common/util/result.h"

#include <system_error>

namespace bridle {

Failure fail_with_code(int code, std::string_view attempt) {
  return Failure(Error{fmt::format("{}: {}", attempt, std::generic_category().message(code)), code});
}

}  // namespace bridle
