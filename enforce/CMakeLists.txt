bridle_library(cgroups FOLDER cgroup USES text PkgConfig::libcgroup)
bridle_library(policy FOLDER policy USES proto text)
