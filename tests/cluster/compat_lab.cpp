#include "tests/cluster/compat_lab.h"

#include "tests/support/guide.h"

namespace bridle::test {

CompatLab::CompatLab(const LabOptions& options) : Lab(options) {
  output_of(run({"cp", "-R", build_directory() / "compat", root()}));
  output_of(run({"chmod", "-R", "a+rX", root() / "compat"}));
  set_env("PATH", fmt::format("{0}/compat:{0}/bin:/usr/bin:/bin", root().string()));
}

Outcome CompatLab::as_user(const std::string& script, Seconds timeout) const {
  RunOptions options = on("node1", kOwner);
  options.env["USER"] = std::to_string(kOwner);
  options.timeout = timeout;
  return shell(script, options);
}

std::string CompatLab::says(const std::string& script, Seconds timeout) const {
  return output_of(as_user("set -e\n" + script, timeout));
}

void CompatLab::copy_in(const std::string& name) const {
  const std::filesystem::path source = manual_directory() / "tests/compat" / name;
  write(source.filename().string(), read(source.string()), 0755);
}

}  // namespace bridle::test
