#include "agent/settings/load_settings.h"

#include "agent/settings/schema.h"
#include "common/settings/loader.h"

namespace bridle {

Result<Settings> load_settings(const std::string& file, bool required) {
  return load_by_schema(settings_schema(), Settings(), file, required);
}

}  // namespace bridle
